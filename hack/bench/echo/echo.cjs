// The baseline of main.go, on the TypeScript SDK's server as test/clients locks it.
const { createServer } = require("node:http");
const locked = require("node:module").createRequire(`${__dirname}/../../../test/clients/`);
const { McpServer } = locked("sdk-1.32.3/server/mcp.js");
const { StreamableHTTPServerTransport } = locked("sdk-1.32.3/server/streamableHttp.js");
const { AjvJsonSchemaValidator } = locked("sdk-1.32.3/validation/ajv");
const { z } = locked("zod");

const [address, payload] = process.argv.slice(2);
const answer = JSON.parse(payload);

// Without sessions the SDK needs a server for each request. All that can be shared is made once.
const jsonSchemaValidator = new AjvJsonSchemaValidator();
const integer = z.number().int();
const tool = {
  inputSchema: z.object({ wait_seconds: integer, limit: integer, after: integer, lease_seconds: integer }).partial(),
  outputSchema: z.object({
    events: z.array(z.looseObject({ sequence: integer, kind: z.string(), text: z.string() })),
    cursor: integer,
    more: z.boolean(),
  }),
};

const [host, port] = address.split(":");
createServer(async (request, response) => {
  if (request.url === "/readyz") return response.end();
  const server = new McpServer({ name: "echo", version: "1" }, { jsonSchemaValidator });
  server.registerTool("matrix_next_event", tool, () => ({
    content: [{ type: "text", text: JSON.stringify(answer) }],
    structuredContent: answer,
  }));
  const transport = new StreamableHTTPServerTransport({ sessionIdGenerator: undefined, enableJsonResponse: true });
  response.on("close", () => server.close());
  await server.connect(transport);
  await transport.handleRequest(request, response);
})
  .listen(Number(port), host)
  // As long as the connector keeps an idle connection.
  .keepAliveTimeout = 120_000;
