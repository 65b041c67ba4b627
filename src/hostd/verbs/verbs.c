/* verbs.c: the table of all that the other daemons can ask of root, with the users who may call each verb. */
#include "hostd/verbs/verbs.h"

#include "hostd/pool/holds.h"

#define WORKER "space-worker"
#define BUILDER "space-builder"
#define API "space-api"
#define EGRESS "space-egress"
#define LINK "space-link"
#define STORE "space-store"

const IpcMethod host_verbs[] = {
        { HOSTD_METHOD("Describe"), verb_describe, { WORKER } },
        { HOSTD_METHOD("Import"), verb_import, { WORKER } },
        { HOSTD_METHOD("Prune"), verb_prune, { WORKER } },
        { HOSTD_METHOD("Launch"), verb_launch, { WORKER } },
        { HOSTD_METHOD("Connect"), verb_connect, { WORKER } },
        { HOSTD_METHOD("OpenSocket"), verb_open_socket, { WORKER, API, BUILDER, LINK } },
        { HOSTD_METHOD("ListGateways"), verb_list_gateways, { EGRESS } },
        { HOSTD_METHOD("KillGateway"), verb_kill_gateway, { EGRESS } },
        { HOSTD_METHOD("SetCpu"), verb_set_cpu, { WORKER } },
        { HOSTD_METHOD("LimitWrites"), verb_limit_writes, { WORKER } },
        { HOSTD_METHOD("MeasureVmm"), verb_measure_vmm, { WORKER } },
        { HOSTD_METHOD("WatchPool"), verb_watch_pool, { WORKER } },
        { HOSTD_METHOD("CheckRoom"), verb_check_room, { WORKER } },
        { HOSTD_METHOD("ClaimRoom"), verb_claim_room, { WORKER } },
        { HOSTD_METHOD("Measure"), verb_measure, { WORKER } },
        { HOSTD_METHOD("PrepareSave"), verb_prepare_save, { WORKER } },
        { HOSTD_METHOD("DiscardSave"), verb_discard_save, { WORKER } },
        { HOSTD_METHOD("Seal"), verb_seal, { WORKER } },
        { HOSTD_METHOD("Kill"), verb_kill, { WORKER } },
        { HOSTD_METHOD("ResetDisk"), verb_reset_disk, { WORKER } },
        { HOSTD_METHOD("RemoveMachine"), verb_remove_machine, { WORKER } },
        { HOSTD_METHOD("RemoveSnapshot"), verb_remove_snapshot, { WORKER } },
        { HOSTD_METHOD("Punch"), verb_punch, { WORKER } },
        { HOSTD_METHOD("Grow"), verb_grow, { WORKER } },
        { HOSTD_METHOD("FillScratch"), verb_fill_scratch, { WORKER } },
        { HOSTD_METHOD("MakeVolume"), verb_make_volume, { WORKER } },
        { HOSTD_METHOD("RemoveStored"), verb_remove_stored, { WORKER } },
        { HOSTD_METHOD("WriteBlob"), verb_write_blob, { API } },
        { HOSTD_METHOD("ReadBlob"), verb_read_blob, { BUILDER, LINK } },
        { HOSTD_METHOD("Find"), verb_find, { WORKER } },
        { HOSTD_METHOD("ReadParcel"), verb_read_parcel, { STORE } },
        { HOSTD_METHOD("WriteParcel"), verb_write_parcel, { STORE } },
        { HOSTD_METHOD("CopyVolume"), verb_copy_volume, { WORKER } },
        { HOSTD_METHOD("Sweep"), verb_sweep, { WORKER } },
        {},
};
