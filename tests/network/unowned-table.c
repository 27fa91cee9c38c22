/* Preloaded into a supervisor, so that its nftables table has no owner. Not even root can delete an owned
 * table, and a test has to, to show that it is those rules that stop a packet. */

#include <dlfcn.h>
#include <stdint.h>

#include <libnftnl/table.h>

__attribute__((visibility("default"))) void nftnl_table_set_u32(struct nftnl_table *t, uint16_t attr,
                                                                uint32_t data) {
    __typeof__(nftnl_table_set_u32) *real = dlsym(RTLD_NEXT, "nftnl_table_set_u32");
    real(t, attr, attr == NFTNL_TABLE_FLAGS ? 0 : data);
}
