/* browser.h: lets a browser, which can set no header, into a private port.
 *
 * A link holds a pass (see tokens.h) that lasts minutes. Following it leaves a second pass in a cookie, which
 * lasts a working day. Only a port with a host name of its own has links, since by path the cookie would be
 * the API's origin's, and so every guest's. */
#pragma once

#include "api/proxy/ports.h"
#include "lib/service/access/tokens.h"

#define PASS_COOKIE "__Host-space-port"

/* The link for the holder of the port's token. *ret stays NULL if the node has no domain for it. */
int browser_link(Call *call, int port, const char *token, json_t **ret);

bool browser_follows_link(const HttpRequest *http, const PortAddress *address);

/* Answers with the cookie and a redirect to the port's first page, or fails with nothing answered. */
int browser_redeem_link(Caller *caller, HttpRequest *http, const PortAddress *address);

/* The token behind the request's cookie. It is empty if there is none, or if another site has made the
 * request.
 */
int browser_token(Caller *caller, const HttpRequest *http, const PortAddress *address, TokenText *ret);
