import { edits, requestOutcomes, versions } from "../approvals/history.ts";
import { jobs } from "../approvals/jobs.ts";
import { noticeParticulars } from "../approvals/notices.ts";
import { usedAnswers } from "../approvals/own_answer.ts";
import { quotas } from "../approvals/quota.ts";
import {
  listings,
  payloads,
  requestTable,
  shardMarkers,
  slots,
} from "../approvals/request_records.ts";
import { appKeys } from "../audit/app_key.ts";
import { derivedValues } from "../audit/derived.ts";
import { chainsByTenant, listedChains } from "../audit/directory.ts";
import {
  exposures,
  ownerlessExposures,
  unclaimedWords,
  unconfirmedTargets,
  vouchedTargets,
} from "../containment/conversations.ts";
import {
  doneClaims,
  openClaims,
  spentKeys,
  storedResults,
  toolsWithSpentKeys,
} from "../idempotency/claim_records.ts";
import { settlements } from "../idempotency/claims.ts";
import { bindingTable } from "../identity/bindings.ts";
import { deniedIds } from "../identity/denylist.ts";
import { budgets } from "../limits/budget.ts";
import { switchChanges, switchTable } from "../limits/switches.ts";
import { expiryIndex, lastSweeps } from "../store/sweeper.ts";
import type { Table } from "../store/table.ts";
import { chats } from "./chat_state.ts";
import { pins } from "./tools/pins.ts";
import { manifests } from "./tools/published.ts";

/** Every table. `tests/layout_test.ts` fails if one is declared and is not listed here. */
export const TABLES: readonly Table[] = [
  appKeys,
  bindingTable,
  deniedIds,
  openClaims,
  doneClaims,
  storedResults,
  spentKeys,
  toolsWithSpentKeys,
  settlements,
  budgets,
  switchTable,
  switchChanges,
  requestTable,
  payloads,
  versions,
  edits,
  requestOutcomes,
  shardMarkers,
  slots,
  listings,
  quotas,
  jobs,
  noticeParticulars,
  usedAnswers,
  exposures,
  ownerlessExposures,
  unconfirmedTargets,
  vouchedTargets,
  unclaimedWords,
  manifests,
  pins,
  chats,
  derivedValues,
  lastSweeps,
  expiryIndex,
  // The row that lists a chain comes last, so that archiving the chain can be run again.
  chainsByTenant,
  listedChains,
];
