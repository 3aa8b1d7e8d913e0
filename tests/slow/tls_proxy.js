// Stands before the test's Temporal server as a gateway would: TLS, a client certificate and an API key.
const fs = require("fs"), http2 = require("http2");
const [host, port, server, key] = process.argv.slice(2);
const upstream = http2.connect(`http://${server}`);
const pem = { key: "server.key", cert: "server.pem", ca: "ca.pem" };
const files = Object.fromEntries(Object.entries(pem).map(([name, file]) => [name, fs.readFileSync(file)]));

http2.createSecureServer({ ...files, requestCert: true }).on("stream", (stream, headers) => {
  stream.on("error", () => {});
  if (headers.authorization !== `Bearer ${key}`) {
    const refusal = { ":status": 200, "content-type": "application/grpc", "grpc-status": 16 };
    return stream.respond(refusal, { endStream: true });
  }
  const request = upstream.request({ ...headers, ":scheme": "http" });
  let trailers = {};
  request.on("error", () => {}).on("trailers", (sent) => (trailers = sent));
  request.on("response", (reply) => {
    if (stream.destroyed) return;
    const whole = "grpc-status" in reply;
    stream.respond(reply, { endStream: whole, waitForTrailers: !whole });
    whole ? request.resume() : request.pipe(stream);
  });
  stream.on("wantTrailers", () => stream.sendTrailers(trailers));
  stream.on("close", () => request.close(http2.constants.NGHTTP2_CANCEL));
  stream.pipe(request);
}).listen(port, host, () => console.log("listening"));
