/** One of the application's own logins, as the dashboard needs it. */
export interface DashboardUser {
  /** Recorded with what they do. It must be their `actor.id`, so that they cannot approve their own calls. */
  id: string;
  /** `viewer` reads entries, `auditor` may also see and export stored values, `approver` decides, and `admin` erases and switches off. */
  roles: readonly string[];
  /** Confines every page, count and export to one tenant. Left out, or as `"*"`, they see all. */
  tenantId?: string;
}

/** Who is looking. */
export interface Viewer extends DashboardUser {
  /** How they came in. The token has every role. */
  by: "bearer" | "cookie" | "application";
}

/** How long a login lasts. */
export const LOGIN_MS = 12 * 3_600_000;
