// Writes the commands that Damper tells an operator to run. They can be pasted, and hold no password.

/** The flag that names whoever runs a command. */
export const WHO = '--by "$(whoami)"';

const URL_PASSWORD = /^(\w+:\/\/[^:/?#]*):[^/?#]*@|(?<=[?&])\w*(?:password|token|secret)=[^&]*&?/gi;

/** What a command works on. */
export interface Place {
  /** The database's path or URL. Without it, the command takes the one in `DAMPER_KV`. */
  kv?: string;
  chain?: string;
  /** A JSONL log. */
  file?: string;
}

/** A text as one word of a POSIX shell. */
export function shellWord(text: string): string {
  return /^[\w./:@-]+$/.test(text) ? text : `'${text.replaceAll("'", "'\\''")}'`;
}

/** A flag and its value. A value that starts with a dash is not taken for another flag. */
export function flag(name: string, value: string): string {
  return `--${name}${value.startsWith("-") ? "=" : " "}${shellWord(value)}`;
}

/** A command that always names its database, so that it never falls back to another. */
export function damperCommand(words: string, { kv, chain, file }: Place): string {
  return [
    `damper ${words}`,
    kv === undefined ? '--kv "$DAMPER_KV"' : flag("kv", dropPassword(kv)),
    chain && flag("chain", chain),
    file && flag("file", file),
  ].filter(Boolean).join(" ");
}

/** A hint on how to supply the database's password, if the printed commands leave it out. */
export function passwordHint(kv: string | undefined): string[] {
  if (kv === undefined || dropPassword(kv) === kv) return [];
  return ["The commands leave out the database's password. Set PGPASSWORD to it first."];
}

function dropPassword(kv: string): string {
  return kv.replace(URL_PASSWORD, (_, start) => start ? `${start}@` : "");
}
