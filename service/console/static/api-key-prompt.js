// The form that prompts for an API key and validates it with a request.

import { apiKeyStore } from "./lib/api-key.js";
import { getJson } from "./lib/api.js";
import { useAction } from "./lib/hooks.js";
import { html, useEffect, useRef } from "./lib/preact.js";
import { Field } from "./widgets/layout.js";
import { ErrorMessage } from "./widgets/states.js";

export function ApiKeyPrompt({ onDone }) {
  const inputRef = useRef();
  useEffect(() => inputRef.current.focus(), []);
  const validation = useAction(async () => {
    apiKeyStore.set(inputRef.current.value.trim());
    await getJson("/v1/datasets?limit=1").catch((error) => {
      apiKeyStore.clear();
      throw error;
    });
    onDone();
  });
  const clearKeyAndReload = () => {
    apiKeyStore.clear();
    location.reload();
  };

  return html`
    <form class="card narrow stack" onSubmit=${validation.handleSubmit}>
      <h1>This service needs a key</h1>
      <p class="muted">
        Give a key of scope <code>train</code> or <code>admin</code>, such as the value of${" "}
        <code>TREEVOTE_ADMIN_KEY</code>. It stays in this tab until you close it.
      </p>
      <${Field} label="API key"
        ><input ref=${inputRef} type="password" required pattern="[ -~]+" autocomplete="off"
      /><//>
      ${validation.error && html`<${ErrorMessage} error=${{ message: validation.error.message }} />`}
      <div class="row">
        <button class="primary" disabled=${validation.isPending}>Continue</button>
        ${
          apiKeyStore.get() &&
          !validation.isPending &&
          html`
            <button type="button" onClick=${onDone}>Keep the present key</button>
            <button type="button" onClick=${clearKeyAndReload}>Forget it</button>
          `
        }
      </div>
    </form>
  `;
}
