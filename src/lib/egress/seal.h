/* seal.h: secrets at rest, under HPKE (RFC 9180: X25519, HKDF-SHA256, AES-256-GCM). Anyone with the public
 * key can seal one, and only space-egress can open it. A sealed secret is base64 of the encapsulated key and
 * the ciphertext, and opens only for the organization and the credential that it was sealed for. */
#pragma once

#include <openssl/evp.h>

#include "lib/base/buffer.h"
#include "lib/base/json.h"
#include "lib/base/text.h"

#define SEALING_KEY_FILE "/var/lib/space/egress/sealing-key.pem"

/* This takes the place of a credential's ID when a proxy's password is sealed, so that it opens for no other
 * proxy. */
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

/* The same for a value from AWS Secrets Manager, which opens only for its ARN. */
int fetched_secret_seal(const char *public_key, const char *organization, const char *arn, const char *secret,
                        Buffer *out);
int fetched_secret_open(EVP_PKEY *key, const char *organization, const char *arn, const char *sealed,
                        Buffer *out);

/* What the database holds beside credentials: see sealed.h. Each comment names who may open that kind. */
typedef enum SecretKind {
        SECRET_SHOWN,    /* space-api, which shows these to their owner, and space-webhooks, for its URLs. */
        SECRET_WEBHOOK,  /* space-webhooks. */
        SECRET_PROXY,    /* space-webhooks. */
        SECRET_LOGIN,    /* space-builder. */
        SECRET_STORE,    /* space-worker. */
        SECRET_LITERALS, /* Nobody but space-egress itself. */
        SECRET_PASSPHRASE, /* Nobody but root, which reads the key. */
} SecretKind;

/* The owner of a secret that belongs to no organization. */
#define OWNED_BY_OPERATOR "operator"

/* A kind's name takes the place of the organization when a field is sealed. It also ends the name of the
 * method that opens the kind. */
const char *secret_kind_name(SecretKind kind);

/* Replaces the field "sealed_NAME" with NAME, given the JSON text that it held. */
int field_restore(json_t *object, const char *name, const char *text);

/* Opens the field "sealed_NAME", if there is one. */
int field_open_with(EVP_PKEY *key, SecretKind kind, const char *owner, json_t *object, const char *name);

/* The same with the key in SEALING_KEY_FILE, for a program that runs as root. */
int field_open_as_root(SecretKind kind, const char *owner, json_t *object, const char *name);
