// A real Postgres of a test's own, on loopback, from Debian's package.
import { Buffer } from "node:buffer";
import { connect, createServer, type Socket } from "node:net";
import { Pool } from "../npm/pg.ts";
import { eventually, tempDir } from "./basics.ts";

export const PASSWORD = "s3cret-Pa55word";

/** The folder of the server's programs, if they are installed. */
export function postgresPrograms(): string | undefined {
  try {
    const [{ name }] = Deno.readDirSync("/usr/lib/postgresql");
    return `/usr/lib/postgresql/${name}/bin`;
  } catch {
    return undefined;
  }
}

export function freePort(): number {
  using listener = Deno.listen({ hostname: "127.0.0.1", port: 0 });
  return listener.addr.port;
}

export async function startPostgres() {
  const [dir, port] = [tempDir(), freePort()];
  Deno.chmodSync(dir.path, 0o777);
  async function run(program: string, ...args: string[]) {
    const command = [`${postgresPrograms()}/${program}`, "-D", `${dir.path}/data`, ...args];
    // Postgres refuses to run as root.
    const [path, ...rest] = Deno.uid() ? command : ["runuser", "-u", "postgres", "--", ...command];
    const { success, stderr } = await new Deno.Command(path, { args: rest, cwd: dir.path })
      .output();
    if (!success) throw new Error(`${program}: ${Buffer.from(stderr)}`);
  }
  Deno.writeTextFileSync(`${dir.path}/password`, PASSWORD);
  await run("initdb", "-U", "admin", "-A", "scram-sha-256", "--pwfile=password", "--no-sync");
  const settings = `-h 127.0.0.1 -p ${port} -k ${dir.path}`;
  const start = () => run("pg_ctl", "start", "-w", "-l", `${dir.path}/log`, "-o", settings);
  /** "immediate" is a crash: nothing is flushed, and the next start recovers from the WAL. */
  const stop = (mode = "immediate") => run("pg_ctl", "stop", "-w", "-m", mode);
  await start();
  const url = (database: string, user = "admin") =>
    `postgres://${user}:${PASSWORD}@127.0.0.1:${port}/${database}`;
  let count = 0;
  return {
    start,
    stop,
    url,
    async createDatabase(...alter: string[]) {
      const name = `db${++count}`;
      await sql(url("postgres"), `CREATE DATABASE ${name}`);
      for (const one of alter) await sql(url("postgres"), `ALTER DATABASE ${name} SET ${one}`);
      return url(name);
    },
    [Symbol.asyncDispose]: () => stop().finally(dir[Symbol.dispose]),
  };
}

export async function sql(connectionString: string, text: string) {
  const pool = new Pool({ connectionString });
  return (await pool.query(text).finally(() => pool.end())).rows;
}

/** Debian's PgBouncer in transaction mode, with two server connections to the database of `target`. */
export async function startPgBouncer(target: string) {
  const [dir, url, port] = [tempDir(), new URL(target), freePort()];
  Deno.chmodSync(dir.path, 0o755);
  Deno.writeTextFileSync(`${dir.path}/users`, `"${url.username}" "${PASSWORD}"\n`);
  const settings = [
    "[databases]",
    `${url.pathname.slice(1)} = host=127.0.0.1 port=${url.port}`,
    "[pgbouncer]",
    "listen_addr = 127.0.0.1",
    `listen_port = ${port}`,
    "unix_socket_dir =",
    "auth_type = scram-sha-256",
    `auth_file = ${dir.path}/users`,
    "pool_mode = transaction",
    "default_pool_size = 2",
  ];
  Deno.writeTextFileSync(`${dir.path}/pgbouncer.ini`, settings.join("\n"));
  // PgBouncer refuses to run as root.
  const args = ["-q", ...Deno.uid() ? [] : ["-u", "postgres"], `${dir.path}/pgbouncer.ini`];
  const child = new Deno.Command("/usr/sbin/pgbouncer", { args }).spawn();
  url.port = `${port}`;
  await eventually(() => sql(url.href, "SELECT").catch(() => false));
  return {
    url: url.href,
    async [Symbol.asyncDispose]() {
      child.kill("SIGKILL");
      await child.status.finally(dir[Symbol.dispose]);
    },
  };
}

/** Stands between a client and Postgres, and cuts connections on request. */
export async function faultyProxy(target: string) {
  const url = new URL(target);
  const port = Number(url.port);
  const sockets = new Set<Socket>();
  const state = { isDown: false, onCommit: (): "before" | "after" | undefined => undefined };
  const server = createServer({ noDelay: true }, (client) => {
    if (state.isDown) return void client.destroy();
    const upstream = connect({ host: "127.0.0.1", port, noDelay: true });
    let isDoomed = false;
    for (const [socket, other] of [[client, upstream], [upstream, client]]) {
      sockets.add(socket);
      socket.on("error", () => {}).on("close", () => (sockets.delete(socket), other.destroy()));
    }
    client.on("data", (bytes: Buffer) => {
      const fault = bytes.includes(".damper_commit($1") ? state.onCommit() : undefined;
      isDoomed ||= fault === "after";
      if (fault === "before" || state.isDown) client.destroy();
      else upstream.write(bytes);
    });
    upstream.on("data", (bytes: Buffer) => isDoomed ? client.destroy() : client.write(bytes));
  });
  await new Promise<void>((resolve) => server.listen(0, "127.0.0.1", resolve));
  url.port = `${Object(server.address()).port}`;
  return Object.assign(state, {
    url: url.href,
    async [Symbol.asyncDispose]() {
      for (const socket of sockets) socket.destroy();
      await new Promise((resolve) => server.close(resolve));
    },
  });
}
