import globals from "globals";

import explorer from "../explorer/eslint.config.js";

export default [
  ...explorer,
  { files: ["page/**"], languageOptions: { globals: { FRAME: "readonly", WORKER: "readonly" } } },
  { files: ["build.js"], languageOptions: { globals: globals.node } },
];
