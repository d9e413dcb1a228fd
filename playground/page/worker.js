// The thread on which callpipe runs.

import { serve } from "./module.js";

onmessage = ({ data: { module, request } }) => postMessage({ reply: serve(module, request, (it) => postMessage(it)) });
