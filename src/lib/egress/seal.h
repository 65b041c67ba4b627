/* seal.h: secrets at rest, under HPKE (RFC 9180: X25519, HKDF-SHA256, AES-256-GCM). Anyone with the public
 * key can seal one, and only space-egress can open it. A sealed secret is base64 of the encapsulated key and
 * the ciphertext, and opens only for the organization and the credential that it was sealed for. */
#pragma once

#include <openssl/evp.h>

#include "lib/base/buffer.h"
#include "lib/base/text.h"

/* Stands for the credential of a proxy's password, which thus opens for no other proxy. */
#define PROXY_OWNER(host, port) FORMAT("proxy %s:%d", (host), (int) (port))

#define DERIVED_KEY_SIZE 32

/* Derives the key for one purpose from the private sealing key, with HKDF-SHA256. The sealing key is shared
 * by a rack and is in every backup, so the derived key is the same on each node and after a restore. */
int sealing_key_derive(const EVP_PKEY *key, const char *label, uint8_t ret[DERIVED_KEY_SIZE]);

/* Each appends text, and a NUL that the size does not count. */
int sealing_key_export(const EVP_PKEY *key, Buffer *out);
int secret_seal(const char *public_key, const char *organization, const char *credential, const char *secret,
                Buffer *out);
int secret_open(EVP_PKEY *key, const char *organization, const char *credential, const char *sealed,
                Buffer *out);
