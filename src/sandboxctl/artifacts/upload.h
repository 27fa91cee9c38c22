/* Uploads local files and folders to a run, each in one operation. The functions that upload return 0 and the
 * operation's result, whatever its status is. A source of "-" is standard input. */
#pragma once

#include "sandboxctl/artifacts/run-ref.h"

/* Saves a file at path, or replaces the folder at path with a local one. A source that is itself a link is
 * followed. */
int upload(const RunRef *run, const char *source, const char *path, Json **ret_result, Error *err);
/* Replaces the folder at path with what a tar or zip archive holds. */
int upload_archive(const RunRef *run, const char *source, const char *path, Json **ret_result, Error *err);

bool upload_is_folder(const char *source);
/* Returns the last part of the source's path, or for "." and ".." the folder's real name. The result is empty
 * if there is no such name. The caller frees it. */
char *upload_own_name(const char *source);
