// Parses each file with Mermaid itself. Run it where `mermaid` and `jsdom` are installed.
import { readFileSync } from "node:fs";
import { JSDOM } from "jsdom";

globalThis.window = new JSDOM("").window;
globalThis.document = window.document;
const { default: mermaid } = await import("mermaid");
mermaid.initialize({ maxEdges: 100000, maxTextSize: 100000000 });

for (const file of process.argv.slice(2)) {
  const text = readFileSync(file, "utf8");
  console.log(`${file}: ${(await mermaid.parse(text)).diagramType}`);
  if (await mermaid.parse(`${text}    a["`, { suppressErrors: true })) throw new Error("a damaged copy parses too");
}
