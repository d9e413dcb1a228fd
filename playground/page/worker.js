// The thread on which callpipe runs.

import { serve } from "./module.js";

onmessage = ({ data: { module, request } }) => {
  const reply = serve(module, request, (news) => postMessage(news));
  postMessage({ reply }, { transfer: reply.result ? [reply.result.buffer] : [] });
};
