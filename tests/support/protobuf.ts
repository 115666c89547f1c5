// As much of the protobuf wire format as KV Connect needs: varints and length-delimited fields.
import { Buffer } from "node:buffer";

type Field = number | Buffer;

export class Message {
  readonly #fields: Field[][] = [];

  constructor(bytes: Buffer) {
    let at = 0;
    const varint = () => {
      let value = 0;
      for (let scale = 1;; scale *= 128) {
        const byte = bytes[at++];
        value += (byte & 127) * scale;
        if (byte < 128) return value;
      }
    };
    while (at < bytes.length) {
      const tag = varint(), value = varint();
      (this.#fields[tag >> 3] ??= []).push(
        (tag & 7) === 2 ? bytes.subarray(at, at += value) : value,
      );
    }
  }

  number(id: number): number {
    return this.#fields[id]?.[0] as number ?? 0;
  }

  bytes(id: number): Buffer {
    return this.#fields[id]?.[0] as Buffer ?? Buffer.alloc(0);
  }

  all(id: number): Message[] {
    return (this.#fields[id] ?? []).map((bytes) => new Message(bytes as Buffer));
  }
}

export function encode(fields: [id: number, value: Field][]): Buffer<ArrayBuffer> {
  const varint = (value: number) => {
    const bytes = [];
    for (; value > 127; value = Math.floor(value / 128)) bytes.push(value % 128 | 128);
    return [...bytes, value];
  };
  return Buffer.concat(
    fields.flatMap(([id, value]) =>
      typeof value === "number"
        ? [Buffer.from([id << 3, ...varint(value)])]
        : [Buffer.from([id << 3 | 2, ...varint(value.length)]), value]
    ),
  );
}
