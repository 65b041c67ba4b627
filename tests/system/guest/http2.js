// Runs in a guest: sends requests, given as JSON lists of fields, at once on one connection to the origin.
// A field "body" is not sent as one: it is the request's body, which follows in a frame of its own, even if empty.
// Prints the status, the body and the trailer of each.
const session = require("node:http2").connect(process.argv[1]);

const send = ({ body, ...fields }) =>
  new Promise((resolve) => {
    const answer = { body: "" };
    const stream = session.request(fields, { endStream: body === undefined });
    if (body !== undefined) stream.end(body);
    stream
      .on("response", (head) => (answer.status = head[":status"]))
      .on("trailers", (trailers) => (answer.trailer = trailers["x-trailer"]))
      .on("data", (data) => (answer.body += data))
      .on("error", (error) => (answer.error = error.code))
      .on("close", () => resolve(answer));
  });

Promise.all(JSON.parse(process.argv[2]).map(send)).then((answers) => {
  console.log(JSON.stringify(answers));
  session.destroy();
});
