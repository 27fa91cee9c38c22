/* Gets a save onto the disk with few flushes of the disk's cache.
 *
 * Each fsync() makes the disk flush its cache, which takes far longer than writing a small file. XFS and ext4
 * keep one ordered journal, so there it is enough to write each file's data out, and then to sync one folder
 * that has changed since. That commits all earlier changes too. On any other filesystem each file and folder
 * is synced. syncfs() would be simpler, but it waits for the data of other tenants. */
#pragma once

#include "base/strv.h"
#include "shared/store/waiter.h"

/* What these have been given is durable after the next fsync() of a folder that has changed since. */
int flush_file(int fd);
int flush_folder(int dir_fd, const char *path);
/* Flushes a folder, the folders below it, and these files in them. It starts all the writes before it waits
 * for any. */
int flush_tree(int dir_fd, const Strv *files, const Waiter *waiter);
