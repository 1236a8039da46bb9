// Starts Swagger UI on the service's OpenAPI document.

document.documentElement.classList.toggle("dark-mode", matchMedia("(prefers-color-scheme: dark)").matches);

SwaggerUIBundle({
  url: "/openapi.json",
  dom_id: "#reference",
  deepLinking: true,
  // Collapse the schema list, which is slow to render.
  defaultModelsExpandDepth: 0,
  // Disable the validator, which is a remote service.
  validatorUrl: null,
});
