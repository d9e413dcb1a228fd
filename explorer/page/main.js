// Starts the page of `explore`, whose data is in the file itself.

import { byId } from "#dom";
import { show } from "#shell";
import { inflate } from "#unpack";

const encoded = (byId("payload").textContent ?? "").split("\n");
await show({ count: encoded.length, read: (blob) => inflate(encoded[blob]) }, { takesFocus: true });
