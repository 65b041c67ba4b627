/* files.h: files between a guest and an HTTP client, in pieces, so that their size costs no memory. */
#pragma once

#include "lib/http/server.h"
#include "lib/service/guest/channel.h"

/* One call that has one reply. Consumes the arguments; ret may be NULL. */
int files_call(Caller *caller, const Uuid *sandbox, const char *name, json_t *arguments, json_t **ret);

/* Answers 200 with what a "read" or a "pack" gives. A failure after that cuts the answer short. */
int files_download(Caller *caller, const Uuid *sandbox, const char *name, json_t *arguments,
                   HttpRequest *http, const char *type);

/* Answers a GET of one file: with its name, and with the part that a Range asks for. Consumes the arguments
 * of the "read". */
int files_serve(Caller *caller, const Uuid *sandbox, json_t *arguments, HttpRequest *http);

/* Sends the request's body, inflated if it is gzip-encoded, into a "write" or an "unpack" that is open. */
int files_upload(Channel *channel, HttpRequest *http);

/* The last name in an entry's path. */
const char *entry_name(const json_t *entry);
