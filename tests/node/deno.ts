// As much of `Deno` as the suites need on Node. Only test files get it, so Damper sees no Deno.
import { type ChildProcess, spawn } from "node:child_process";
import * as fs from "node:fs";
import { tmpdir } from "node:os";
import process from "node:process";
import { buffer } from "node:stream/consumers";
import { test } from "node:test";

const { openKv, KvU64 } = await import(`${"@deno/kv"}`);
type Options = { args: string[]; cwd?: string; env?: Record<string, string> };

class Command {
  constructor(readonly path: string, readonly options: Options) {}

  spawn() {
    const { args, cwd, env } = this.options;
    const script = args.findIndex((arg) => arg.endsWith(".ts"));
    const child: ChildProcess = spawn(
      this.path,
      ["--no-warnings", args[script].replace(/\.ts$/, ".js"), ...args.slice(script + 1)],
      { cwd, env: { ...process.env, ...env } },
    );
    const status = new Promise<object>((resolve) =>
      child.on("close", (code, signal) => resolve({ code, signal }))
    );
    return {
      async output() {
        const [stdout, stderr] = await Promise.all([buffer(child.stdout!), buffer(child.stderr!)]);
        return { ...await status, stdout, stderr };
      },
    };
  }
}

export const Deno = {
  isNode: true,
  test: (name: string, fn: () => Promise<void>) => void test(name, fn),
  openKv: (path: string) => openKv(path, { inMemory: path === ":memory:" }),
  KvU64,
  Command,
  env: { get: (name: string) => process.env[name] },
  args: process.argv.slice(2),
  pid: process.pid,
  kill: process.kill,
  execPath: () => process.execPath,
  makeTempDirSync: ({ prefix = "" } = {}) => fs.mkdtempSync(`${tmpdir()}/${prefix}`),
  removeSync: fs.rmSync,
  statSync: fs.statSync,
  copyFileSync: fs.copyFileSync,
  readDirSync: (path: string) => fs.readdirSync(path, { withFileTypes: true }),
  readTextFileSync: (path: string) => fs.readFileSync(path, "utf8"),
  writeTextFileSync: (path: string, text: string, { append = false } = {}) =>
    fs.writeFileSync(path, text, { flag: append ? "a" : "w" }),
};
