/* screens.c: what a console shows while nobody is using the wizard. */
#include "firstboot/console/console.h"
#include "firstboot/firstboot.h"
#include "lib/ipc/ipc.h"
#include "lib/node/disk.h"

#define REFRESH_SECONDS 5
#define WORKER_TIMEOUT (2 * SEC)
#define URLS_MAX 3

#define add_line(text, label, format, ...)                                                                   \
        ((void) buffer_printf((text), "%-13s" format "\n", (label), __VA_ARGS__))

static void add_access(Buffer *text, const json_t *node) {
        const json_t *certificate = field(node, "certificate");
        const char *fingerprint = field_text_or(certificate, "fingerprint", "");
        size_t count = 0;

        for_each_text(address, field(node, "addresses"))
                if (count++ < URLS_MAX)
                        add_line(text, count == 1 ? "URL" : "", "%s",
                                 FORMAT(strchr(address, ':') ? "https://[%s]" : "https://%s", address));
        if (count == 0)
                add_line(text, "URL", "%s", "none: the node has no address yet");
        (void) buffer_printf(text, "SHA-256 fingerprint of %s:\n%s\n",
                             field_bool(certificate, "uploaded") ? "the certificate"
                                                                 : "the node's CA certificate (/ca.crt)",
                             fingerprint);
}

static void add_notice(Buffer *text) {
        char notice[1024];

        if (file_read(AT_FDCWD, NOTICE_FILE, notice, sizeof(notice)) >= 0)
                (void) buffer_printf(text, "%s\n\n", notice);
}

static Answer show(const char *title, const Buffer *text, const char *button) {
        auto_dialog Dialog dialog = {};

        dialog_text(&dialog, buffer_data(text));
        dialog_open(&dialog, title, button, NULL);
        return dialog_run(&dialog, REFRESH_SECONDS);
}

bool screen_welcome(void) {
        auto_json json_t *node = status_describe();
        auto_buffer Buffer text = {};
        Name code;

        add_notice(&text);
        for_each_item(finding, field(node, "hardware"))
                (void) buffer_printf(&text, "%-9s%s\n",
                                     field_is(finding, "verdict", "problem") ? "PROBLEM"
                                                                             : field_text(finding, "verdict"),
                                     field_text(finding, "message"));

        /* A node whose state cannot be read has no code, and is not to be set up over it. */
        if (file_read_line(AT_FDCWD, CLAIM_CODE_FILE, code.text, sizeof(code.text)) < 0) {
                (void) show("This node cannot start", &text, NULL);
                return false;
        }

        (void) buffer_printf(&text, "\nSet it up here, or from elsewhere with 'spacectl node claim':\n");
        add_line(&text, "Code", "%s", code.text);
        add_access(&text, node);
        return show("This node is not set up", &text, "Set up") == ANSWER_FIRST;
}

void screen_locked(void) {
        auto_dialog Dialog dialog = {}, busy = {};
        Fault fault = {};

        dialog_text(
                &dialog,
                "The TPM did not unlock this node's disks. That happens when the Secure Boot settings, the TPM or the "
                "mainboard have changed. If nobody changed them, find out why before you go on.");
        newtComponent entry = dialog_entry(&dialog, "Recovery key", "");
        dialog.row++;
        dialog_open(&dialog, "The disks are locked", "Unlock", NULL);
        while (dialog_run(&dialog, REFRESH_SECONDS) == ANSWER_NONE)
                if (!file_exists(LOCKED_FLAG))
                        return;

        dialog_busy(&busy, "Unlocking the disks.");
        int r = boot_unlock(newtEntryGetValue(entry), &fault);
        dialog_done(&busy);
        if (r < 0) {
                fault_ensure(&fault, r);
                (void) dialog_ask("Not unlocked", fault.message, "Back", NULL);
        }
}

void screen_secrets(const json_t *secrets) {
        auto_json json_t *node = status_describe();
        auto_buffer Buffer text = {};

        (void) buffer_printf(&text, "Save these now. They are not shown again.\n\n");
        if (field(secrets, "admin_key"))
                add_line(&text, "Admin key", "%s", field_text(secrets, "admin_key"));
        if (field(secrets, "recovery_key"))
                add_line(&text, "Recovery key", "%s", field_text(secrets, "recovery_key"));
        (void) buffer_printf(&text, "\n");
        add_access(&text, node);

        /* It asks twice, so that a stray Enter loses nothing. */
        if (show("The node is set up", &text, "Hide them") == ANSWER_FIRST &&
            dialog_ask("Hide them for good?", "Nothing can show them again.", "Show them",
                       "They are saved") == ANSWER_SECOND)
                setup_forget_secrets(secrets);
}

static void add_sandboxes(Buffer *text) {
        auto_reply IpcReply reply = {};

        if (ipc_call_once(WORKER_ADDRESS, WORKER_METHOD("Describe"), json_object(), after(WORKER_TIMEOUT),
                          &reply, &(Fault) {}) < 0) {
                add_line(text, "State", "%s", "starting, or space-worker is not answering");
                return;
        }

        const json_t *worker = reply.body;
        if (field_bool(worker, "ready"))
                add_line(text, "State", "ready, with %s",
                         field_is(worker, "driver", "firecracker") ? "Firecracker on KVM"
                         : field_is(worker, "driver", "qemu-kvm")
                                 ? "QEMU on KVM"
                                 : "QEMU's emulation (no security boundary)");
        else if (strstr(field_text_or(worker, "driver_reason", ""), "cannot boot"))
                add_line(text, "State", "NOT READY: %s", field_text(worker, "driver_reason"));
        else
                add_line(text, "State", "%s", "starting: preparing the first sandbox");
        add_line(text, "Sandboxes", "%d, of which %d in memory", (int) field_int(worker, "sandboxes"),
                 (int) field_int(worker, "resident"));
}

void screen_status(void) {
        auto_json json_t *node = status_describe();
        const json_t *pool = field(node, "pool"), *job = field(node, "job");
        Name free = size_in_words(field_int(pool, "free_bytes")),
             size = size_in_words(field_int(pool, "size_bytes"));
        size_t disks = json_array_size(field(pool, "members"));
        auto_buffer Buffer text = {};

        add_notice(&text);
        add_sandboxes(&text);
        add_line(&text, "Release", "%s%s", field_text(node, "version"),
                 field_is(field(node, "upgrade"), "state", "checking") ? ", on trial" : "");
        if (pool)
                add_line(&text, "Pool", "%s free of %s, on %zu disk%s%s%s", free.text, size.text, disks,
                         disks == 1 ? "" : "s", field_bool(pool, "mirror") ? ", mirrored" : "",
                         field_bool(pool, "encrypted") ? ", encrypted" : "");
        if (STR_IN_SET(field_text(job, "state"), "running", "restarting"))
                add_line(&text, "Busy", "%s: %s%s", field_text(job, "kind"), field_text(job, "step"),
                         field(job, "percent") ? FORMAT(", %d%%", (int) field_int(job, "percent")) : "");
        (void) buffer_printf(&text, "\n");
        add_access(&text, node);
        for_each_text(warning, field(node, "warnings"))
                (void) buffer_printf(&text, "\nWARNING: %s", warning);
        (void) show(field_text(node, "hostname"), &text, NULL);
}
