/* Downloads files and folders of a run, each in one operation. The functions that download return 0 and the
 * operation's result, whatever its status is. A local file appears only once it is complete. */
#pragma once

#include "sandboxctl/artifacts/run-ref.h"
#include "sandboxctl/folders/unpack.h"

/* Describes a file of a run that gets the mode and the time of any new local file. It points to path. */
Node node_of_new_file(const char *path);

/* Downloads a file to a place that the user named, or to standard output for "-". Like cp, it writes through
 * a link there, and a file that exists keeps its mode. */
int download_file(const RunRef *run, const Node *file, const char *local_path, Json **ret_result, Error *err);
/* Downloads a file into a local folder, under its own name. A link there is replaced, and not followed. */
int download_file_into(const RunRef *run, const Node *file, const char *folder, Json **ret_result,
                       Error *err);
/* Downloads a file to the same path below the top of a merge. */
int download_file_merging(const RunRef *run, const Node *file, LocalMerge *merge, Json **ret_result,
                          Error *err);

/* Downloads a folder, which is "" for the whole run, and unpacks it. total_bytes is the size of its files, or
 * 0 if that is not known. */
int download_folder(const RunRef *run, const char *path, uint64_t total_bytes, Unpack *unpack,
                    Json **ret_result, Error *err);
/* Writes a folder to standard output as a tar archive. */
int download_archive(const RunRef *run, const char *path, Json **ret_result, Error *err);
