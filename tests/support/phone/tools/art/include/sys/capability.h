/* glibc has these two system calls, and no header for them. */
#include <linux/capability.h>

extern "C" {
int capget(cap_user_header_t, cap_user_data_t);
int capset(cap_user_header_t, cap_user_data_t);
}
