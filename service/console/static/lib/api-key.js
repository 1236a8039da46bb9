// The API key, stored in sessionStorage until the tab is closed.

const STORAGE_KEY = "treevote-key";

export const apiKeyStore = {
  get: () => sessionStorage.getItem(STORAGE_KEY),
  set: (value) => sessionStorage.setItem(STORAGE_KEY, value),
  clear: () => sessionStorage.removeItem(STORAGE_KEY),
};

/** Emits "request" when the app must show the API key prompt. */
export const apiKeyEvents = new EventTarget();
export const requestApiKey = () => apiKeyEvents.dispatchEvent(new Event("request"));
export const getAuthorizationHeaders = () =>
  apiKeyStore.get() ? { Authorization: `Bearer ${apiKeyStore.get()}` } : {};
