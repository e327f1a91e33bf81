// Usage: node mcp_client.js '["command", "arg"]' '[["tool", {…}]]'. The SDK checks every answer against its schema.
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { AjvJsonSchemaValidator } from "@modelcontextprotocol/sdk/validation/ajv";

const [[command, ...args], calls] = process.argv.slice(2).map((text) => JSON.parse(text));
const client = new Client({ name: "jesse-mcp-tests", version: "1" });
await client.connect(new StdioClientTransport({ command, args, env: process.env }));

const { tools } = await client.listTools();
const validator = new AjvJsonSchemaValidator();
tools.forEach((tool) => validator.getValidator(tool.inputSchema));
const { resources } = await client.listResources();
await client.listResourceTemplates();
await client.listPrompts();

const answers = [];
for (const [name, values] of calls) {
  const result = await client.callTool({ name, arguments: { ...values } }, undefined, { timeout: 300_000 });
  answers.push({ ok: result.structuredContent.ok });
}
console.log(JSON.stringify({ tools: tools.map((tool) => tool.name), resources: resources.map((one) => one.uri), answers }));
await client.close();
