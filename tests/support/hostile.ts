/** Values that break naive serializers. */
export function hostileValues(): Record<string, unknown> {
  const cycle: Record<string, unknown> = {};
  cycle.self = cycle;
  let deep: unknown = "bottom";
  for (let i = 0; i < 10_000; i++) deep = { deep };
  let doubled: unknown = "a leaf that is some forty characters long";
  for (let i = 0; i < 30; i++) doubled = [doubled, doubled];
  const revoked = Proxy.revocable({}, {});
  revoked.revoke();
  const fail = () => {
    throw new Error("no");
  };
  const endless = (): unknown => ({ toJSON: () => ({ next: endless() }) });
  return {
    cycle,
    deep,
    doubled,
    revoked: { inside: revoked.proxy },
    proxy: new Proxy({}, { ownKeys: fail }),
    getter: Object.defineProperty({ fine: 1 }, "bad", { get: fail, enumerable: true }),
    toJSON: { toJSON: fail },
    endless: endless(),
    proto: JSON.parse('{"__proto__": {"x": 1}}'),
    surrogate: { "\ud800": "\udc00" },
    sparse: new Array(2 ** 32 - 1),
  };
}
