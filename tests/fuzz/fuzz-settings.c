/* fuzz-settings.c: a settings file. What passes must pass again, as the installer hands it on. */
#include "fuzz.h"
#include "lib/settings/settings.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
        auto_json json_t *macs = json_pack("[s]", "52:54:00:12:34:56");
        auto_settings_file SettingsFile file = {}, again = {};
        Fault fault = {};

        if (settings_parse((const char *) data, size, macs, &file, &fault) < 0) {
                require(fault.message[0]);
                return 0;
        }

        auto_free char *text = json_dumps(file.settings, 0);
        require(text && settings_parse(text, strlen(text), macs, &again, &fault) >= 0);
        require(json_equal(file.settings, again.settings));
        return 0;
}
