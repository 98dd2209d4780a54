// The API pages: Swagger UI on this server's own description.

import { readKey } from "./client.js";

const pages = SwaggerUIBundle({
  url: "openapi.json",
  dom_id: "#api",
  deepLinking: true,
  tryItOutEnabled: true,
  validatorUrl: null,
  defaultModelsExpandDepth: 0,
  onComplete: () => readKey() && pages.preauthorizeApiKey("bearer", readKey()),
});
