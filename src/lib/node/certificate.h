/* certificate.h: the node's own CA, and the certificate that space-ingress serves. */
#pragma once

#include "lib/base/encoding.h"
#include "lib/node/node.h"

/* Hands space-ingress the uploaded certificate if there is one, and else one from the node's CA. That one is
 * issued anew when it lacks one of the node's names or addresses, or nears its end. */
int certificate_refresh(const json_t *settings, Fault *fault);

/* A chain, the server's certificate first, and its key, both in PEM. */
int certificate_upload(const char *chain, const char *key, Fault *fault);
int certificate_drop_uploaded(Fault *fault);

/* What is served: uploaded, names, expires_at, and fingerprint. The last is that of the certificate that a
 * client must trust, which is the node's CA unless one was uploaded. */
json_t *certificate_describe(void);

/* The SHA-256 of the public key of the first certificate in a text, or of the one that is served. */
int certificate_pin(const char *text, Digest *ret);
int certificate_pin_served(Digest *ret);
