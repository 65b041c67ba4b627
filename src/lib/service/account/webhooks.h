/* webhooks.h: an organization's webhooks, to which space-webhooks posts its events. A webhook's secret is
 * stored sealed. So is its URL, which often holds all that the receiver asks of a sender. */
#pragma once

#include "lib/service/page.h"

/* The webhook gets the events that follow its creation, of those types or with NULL of all. The row has the
 * signing "secret", which nothing can give again. */
int webhook_create(Caller *caller, const char *url, const json_t *event_types, json_t **row);

/* BY_ID. */
int webhooks_list(Caller *caller, const PageRequest *request, PageRows *ret);

int webhook_delete(Caller *caller, const Uuid *id);
