// Runs one command under sandbox-runtime. The only argument is a request in JSON, from sandbox_runtime.py.
// This uses the library, since the `srt` command cannot leave the network unfiltered.
import { spawnSync } from "node:child_process";
import { mkdirSync, rmSync } from "node:fs";
import { constants } from "node:os";
import { dirname } from "node:path";
import { fileURLToPath, pathToFileURL } from "node:url";

const { library, settings, command, path, temporary } = JSON.parse(process.argv[2]);
const removeTemporary = () => temporary && rmSync(temporary, { recursive: true, force: true });
const commandsPath = process.env.PATH;
// The library looks up programs that run outside the sandbox. The command's PATH includes the clone.
process.env.PATH = path;
// It also makes some names under the current folder read-only, such as .vscode, which packages contain.
process.chdir(dirname(fileURLToPath(import.meta.url)));

let wrapped;
try {
  const { SandboxManager } = await import(pathToFileURL(library));
  removeTemporary();
  if (temporary) mkdirSync(temporary, { mode: 0o700 });
  // Without `initialize` it starts no proxy, so the network is either whole or absent.
  SandboxManager.updateConfig(settings);
  wrapped = await SandboxManager.wrapWithSandbox(`PATH=$SIGNOFF_PATH; unset SIGNOFF_PATH; ${command}`, "/bin/sh");
} catch (error) {
  console.error(`sandbox-runtime: ${error.message}`);
  process.exit(1);
}
const env = { ...process.env, SIGNOFF_PATH: commandsPath };
const { status, signal } = spawnSync("/bin/sh", ["-c", `exec ${wrapped}`], { stdio: "inherit", env });
try {
  removeTemporary();
} finally {
  process.exit(status ?? 128 + (constants.signals[signal] ?? 0));
}
