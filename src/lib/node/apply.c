/* apply.c: writes the daemons' environment, the firewall's rules, the ssh keys, the host name, the time
 * servers and the kernel's settings. */
#include "lib/node/apply.h"

#include <ctype.h>
#include <sys/stat.h>

#include "lib/host/jail.h"
#include "lib/node/certificate.h"
#include "lib/node/kernel.h"
#include "lib/node/member.h"
#include "lib/node/network.h"
#include "lib/settings/values.h"

#define TIMESYNCD "/run/systemd/timesyncd.conf.d"

static int write_daemon_settings(const json_t *settings) {
        auto_buffer Buffer text = {};
        int r = 0;

        /* What is built for production emulates only if its operator says so. */
        if (node_is_appliance() || file_exists(OCI_FLAG))
                r = buffer_printf(&text, "SPACE_DRIVER=%s\n",
                                  file_exists(KIT_SOURCE "/firecracker") ? DRIVER_FIRECRACKER
                                                                         : DRIVER_QEMU_KVM);

        for (const Setting *setting = settings_table; r >= 0 && setting->name; setting++) {
                const json_t *value = field(settings, setting->name);
                char *name = FORMAT("%s", setting->name);
                if (!value || !(setting->flags & SETTING_DAEMON))
                        continue;

                for (char *p = name; *p; p++)
                        *p = (char) toupper((unsigned char) *p);
                r = buffer_printf(&text, "SPACE_%s=%s\n", name,
                                  json_is_string(value) ? json_string_value(value)
                                                        : FORMAT("%.10g", json_number_value(value)));
        }
        return r < 0 ? r : file_replace(RUNTIME "/settings.env", buffer_data(&text), 0644, 0);
}

static int write_access(const json_t *settings) {
        auto_buffer Buffer keys = {}, rules = {};
        const char *to_management = "";
        char match[128];
        Address address;
        int r = 0;

        if (address_parse(field_text(settings, "management_address"), &address)) {
                to_management = text_set(match, "%s daddr %s", address.family == AF_INET ? "ip" : "ip6",
                                         address.text);
                r = file_replace(MANAGEMENT_ADDRESS_FILE, address.text, 0644, 0);
        } else
                r = file_remove(MANAGEMENT_ADDRESS_FILE);

        /* Linux accepts a packet for any of its addresses on any card, so a rule ties the management address
         * to its own. */
        if (r >= 0 && field(settings, "management_interface"))
                r = buffer_printf(&rules,
                                  "add rule inet host management %s fib daddr . iif type != local drop\n",
                                  to_management);
        if (r >= 0 && field(settings, "ssh_keys"))
                r = buffer_printf(&rules, "add rule inet host services %s tcp dport 22 accept\n",
                                  to_management);
        for_each_text(key, field(settings, "ssh_keys"))
                if (r >= 0)
                        r = buffer_printf(&keys, "%s\n", key);

        (void) mkdir(RUNTIME "/firewall", 0755);
        if (r >= 0)
                r = file_replace(RUNTIME "/firewall/settings.nft", buffer_data(&rules), 0644, 0);
        return r < 0 ? r : file_replace(RUNTIME "/authorized_keys", buffer_data(&keys), 0600, 0);
}

static int write_time_servers(const json_t *settings) {
        char text[2100];

        (void) mkdir(TIMESYNCD, 0755);
        return file_replace(TIMESYNCD "/space.conf",
                            text_set(text, "[Time]\nNTP=%s\n", JOIN(field(settings, "ntp"), " ")), 0644, 0);
}

static int set_hostname(const json_t *settings) {
        Name name = node_hostname(settings);

        int r = checked(sethostname(name.text, strlen(name.text)));
        return r < 0 ? r : file_replace("/etc/hostname", FORMAT("%s\n", name.text), 0644, 0);
}

int apply_files(const json_t *settings, Fault *fault) {
        int (*const of_appliance[])(const json_t *) = { write_access, set_hostname, network_write,
                                                        write_time_servers, kernel_apply };

        int r = write_daemon_settings(settings);
        for (size_t i = 0; r >= 0 && node_is_appliance() && i < ELEMENTSOF(of_appliance); i++)
                r = of_appliance[i](settings);
        if (r < 0)
                return fault_explain(fault, r, "write the settings");

        int published = member_publish(settings, fault);
        r = certificate_refresh(settings, published < 0 ? &(Fault) {} : fault);
        return published < 0 ? published : r;
}

static bool differ(const json_t *before, const json_t *after, unsigned flags) {
        auto_json json_t *a = settings_with(before, flags), *b = settings_with(after, flags);
        return !json_equal(a, b);
}

int apply_change(const json_t *before, const json_t *settings, Fault *fault) {
        int r = apply_files(settings, fault);

        if (r >= 0 && node_is_appliance())
                r = RUN(fault, "nft", "--file", "/etc/nftables.conf");
        if (r >= 0 && differ(before, settings, SETTING_NETWORK))
                r = network_restart(fault);
        if (r >= 0 && !streq(JOIN(field(before, "ntp"), " "), JOIN(field(settings, "ntp"), " ")))
                r = RUN(fault, "systemctl", "try-restart", "systemd-timesyncd.service");
        if (r >= 0 && differ(before, settings, SETTING_DAEMON))
                r = RUN(fault, "systemctl", "try-restart", "space-worker.service", "space-api.service");
        return r;
}
