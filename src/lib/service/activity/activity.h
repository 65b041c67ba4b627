/* activity.h: how a request gets into the activity record of the sandbox that it acts on.
 *
 * No handler writes the record. Whatever a request does to a sandbox passes through one of three places in
 * the service layer, and each of those makes an entry: the submission of an operation, a call to a guest's
 * agent, and the start of a command. The router then records each request that none of them has accounted
 * for: a refusal, or any other change. A new route, tool or agent call is therefore on record unless someone
 * takes it off. docs/activity.md describes the entries. */
#pragma once

#include "lib/service/access/action.h"
#include "lib/service/service.h"

/* What the record knows of the request that a caller is making. A caller that has none is the node itself,
 * and is not recorded. */
typedef struct ActivityRequest {
        const char *api, *id;
        usec_t began; /* On the wall clock. */

        Name name;
        json_t *arguments; /* As the client sent them, secrets included. */
        bool only_reads;

        bool is_admitted; /* admission.h has let through the change that it is making. */
        bool has_queued_operation;
        bool is_guests_work; /* What it did in a guest has entries of its own, or needs none. */
} ActivityRequest;

void activity_request_done(ActivityRequest *request);

/* Says what the caller asks for: a route's or a tool's name, its action, and its arguments, which may be
 * NULL. The router does this for every route. Each call begins anew, so one request may hold several. */
void activity_describe(Caller *caller, const char *name, Action action, json_t *arguments);

/* Records the request, with the caller's fault if it has one, unless the service layer has accounted for it
 * or it only read. Call it once the request has been answered, since it may wait for the database. */
void activity_record_request(Caller *caller, const Uuid *sandbox);

/* Records the request for the sandbox of that operation, or for those of that group of operations. */
void activity_record_operation(Caller *caller, const Uuid *operation);

/* For the other files of this folder: a new entry by that caller, at this time, as recorder.h describes it.
 * Consumes the fields, which may replace the ID and the time. */
json_t *activity_entry(const Caller *caller, const Uuid *sandbox, json_t *fields);

/* Gives the entry of a bounded key its "overdraft", and returns the entry. */
json_t *activity_allow_overdraft(const Caller *caller, json_t *entry, bool is_admitted);

/* What an entry's details say of the caller's fault. */
json_t *activity_fault_details(const Caller *caller);
