/* guest_entries.h: the entries for what is done inside a guest: commands, cells, and the calls to its agent.
 * None of these waits for the database, and all do nothing for a caller who is not recorded. The sandbox must
 * have its variables, as sandbox_load() gives it. */
#pragma once

#include "lib/model/sandbox.h"
#include "lib/service/service.h"

/* An entry whose outcome is still "running". Zero-initialised, it is none, and ending it does nothing. */
typedef struct OpenEntry {
        Caller *caller;
        Uuid sandbox, id;
} OpenEntry;

/* Consumes the details, which may be NULL. */
void open_entry_end(OpenEntry *entry, const char *outcome, json_t *details);
/* Ends it as failed, with the caller's fault, unless it has ended. */
void open_entry_done(OpenEntry *entry);

/* Takes the request off the record, because it only follows a command, or prepares one that gets an entry
 * when it starts. */
void activity_pass_over(Caller *caller);

/* Asks admission.h about a call that is about to be sent to the agent. Reads and SIGKILL always pass. */
int activity_admit_guest_call(Caller *caller, const Uuid *sandbox, const char *name, const json_t *arguments);

/* Records a call that was sent to the agent, unless it only looks around. The result is negative if the call
 * has failed with the caller's fault. A call that goes on with the caller's data leaves an open entry. */
void activity_record_guest_call(Caller *caller, const Sandbox *sandbox, const char *name,
                                const json_t *arguments, int result, OpenEntry *ret);

/* Records that the agent was sent the "start" of a command, at that time on the wall clock. If the command
 * may be running, its exit is then looked for. */
void activity_record_command(Caller *caller, const Sandbox *sandbox, const char *process_id,
                             const json_t *start, usec_t time, bool may_run);

/* Takes the body of the interpreter's /execute, or NULL if it could not be read. */
void activity_record_cell(Caller *caller, const Sandbox *sandbox, const json_t *cell, OpenEntry *ret);

/* Records a connection whose bytes go to a port unread. */
void activity_record_tunnel(Caller *caller, const Sandbox *sandbox, int port);
