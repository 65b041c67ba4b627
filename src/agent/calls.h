/* calls.h: the calls of the agent protocol. */
#pragma once

#include "agent/helper.h"

void call_dispatch(Connection *connection, json_t *request);

/* For a request that comes to a helper which was kept. NULL if that helper may not serve it. */
HelperWork call_find_file_work(const Agent *agent, const json_t *request);

/* A handler returns the reply, or NULL after it has made the connection a stream or given it away. */
json_t *call_activate(Connection *connection, json_t *request);
json_t *call_clock(Connection *connection, json_t *request);
json_t *call_freeze(Connection *connection, json_t *request);
json_t *call_free_space(Connection *connection, json_t *request);
json_t *call_attach(Connection *connection, json_t *request);
json_t *call_input(Connection *connection, json_t *request);
json_t *call_input_once(Connection *connection, json_t *request);
json_t *call_signal(Connection *connection, json_t *request);
json_t *call_signal_once(Connection *connection, json_t *request);
json_t *call_install(Connection *connection, json_t *request);
json_t *call_metrics(Connection *connection, json_t *request);
json_t *call_record(Connection *connection, json_t *request);
json_t *call_recorded(Connection *connection, json_t *request);
json_t *call_stop_recording(Connection *connection, json_t *request);

/* Completes the activation of a spare. Any other agent ignores it, and so does this one from then on. */
void activation_add_tenancy(Agent *agent, const json_t *tenancy);

int clock_set(usec_t time);

/* Drops the samples so far. If sampling is wanted, it starts the timer that takes new ones. */
void metrics_restart(Agent *agent, bool wanted);

json_t *call_error(const char *error, const char *format, ...) printf_like(2, 3);
