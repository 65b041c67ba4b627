/* main.c: starts space-gateway. space-hostd runs it with the descriptors that lib/egress/gateway.h lists, and
 * it exits when its VM does. gateway.h describes the program. */
#include <malloc.h>
#include <openssl/crypto.h>
#include <signal.h>

#include "gateway/control.h"
#include "gateway/seccomp.h"
#include "gateway/tcp/tls.h"
#include "lib/base/log.h"
#include "lib/egress/gateway.h"

static int on_vm_exit(sd_event_source *source, int, uint32_t, void *gateway) {
        control_end(gateway);
        return sd_event_source_set_enabled(source, SD_EVENT_OFF);
}

int main(void) {
        static Gateway gateway;

        /* Buffers come and go with each connection, and fresh pages are slow, so malloc keeps what is freed.
         * A timer in tcp/flow.c gives it back later. */
        mallopt(M_MMAP_THRESHOLD, 4 * MIB);
        mallopt(M_TRIM_THRESHOLD, 16 * MIB);

        signal(SIGPIPE, SIG_IGN);
        gateway_init(&gateway);
        OPENSSL_init_crypto(OPENSSL_INIT_NO_LOAD_CONFIG | OPENSSL_INIT_NO_ATEXIT, NULL);
        tls_unload(&gateway);

        int r = sd_event_add_io(task_event(), NULL, GATEWAY_FD_VMM, EPOLLIN, on_vm_exit, &gateway);
        if (r >= 0)
                r = control_start(&gateway);
        if (r >= 0)
                r = seccomp_confine_self();
        if (r >= 0)
                r = sd_event_loop(task_event());
        if (r < 0)
                log_errno(r, "A gateway cannot run");
        return r == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
