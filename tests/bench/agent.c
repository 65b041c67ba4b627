/* agent.c: the agent's server as an ordinary process, with no boot and no activation. Takes the token that
 * the host will show. */
#include <signal.h>

#include "agent/server.h"
#include "lib/base/log.h"

int main(int argc, char **argv) {
        Agent agent = { .processes = TAILQ_HEAD_INITIALIZER(agent.processes),
                        .activation = argc == 2 ? json_pack("{ss}", "new_token", argv[1]) : NULL };

        (void) signal(SIGCHLD, SIG_IGN);
        int r = agent.activation ? sd_event_default(&agent.event) : -EINVAL;
        if (r >= 0)
                r = server_start(&agent);
        if (r >= 0)
                r = sd_event_loop(agent.event);
        (void) log_errno(r, "Cannot serve the host");
        return EXIT_FAILURE;
}
