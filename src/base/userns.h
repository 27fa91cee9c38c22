/* The id maps of a user namespace. */
#pragma once

#include <sys/types.h>

/* For a process that has just entered a new user namespace: maps the user and the group that it had outside
 * to the given ids inside. */
int userns_map_ids(uid_t outside_uid, gid_t outside_gid, uid_t inside_uid, gid_t inside_gid);
