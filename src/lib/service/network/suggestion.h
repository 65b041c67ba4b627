/* suggestion.h: makes the narrowest policy that would have allowed a network log.
 *
 * The guest chose every name and path in the log, so none of that text may become a wildcard, and a request
 * that was refused gets a rule for exactly itself or none. Only traffic that the sandbox was allowed can lead
 * to a wider rule. The notes of the result name each rule that is wider than the log, each that opens what
 * was refused, and all that was left out. Nothing here asks the database. */
#pragma once

#include "lib/base/json.h"

typedef struct Suggestion Suggestion;

/* The config is the sandbox's, as rules_parse() takes it. profiles has all the node's by name, and chosen
 * names those that the policy is to include, or is NULL. All three are borrowed. */
int suggestion_new(const json_t *config, json_t *profiles, json_t *chosen, Suggestion **ret);
void suggestion_free(Suggestion *suggestion);
DEFINE_CLEANUP(Suggestion *, suggestion_free)
#define auto_suggestion auto_cleanup(suggestion_freep)

int suggestion_add(Suggestion *suggestion, const json_t *record);

/* Notes that the policy makes no room for something. */
int suggestion_leave_out(Suggestion *suggestion, const char *subject, const char *reason);

/* Gives a PolicySuggestion of the API. Call it once. */
int suggestion_finish(Suggestion *suggestion, json_t **ret);
