#include "support.h"

#include "base/fs.h"
#include "base/tree.h"

static char directory[] = "/tmp/humanwork-test.XXXXXX";
static int directory_fd = -1;

static void remove_directory(void) {
    (void) tree_clear(directory_fd);
    (void) rmdir(directory);
}

const char *test_dir(void) {
    if (directory_fd < 0) {
        cr_assert_not_null(mkdtemp(directory));
        directory_fd = dir_open_at(AT_FDCWD, directory);
        cr_assert_geq(directory_fd, 0);
        atexit(remove_directory);
    }
    return directory;
}

int test_dir_fd(void) {
    test_dir();
    return directory_fd;
}

void test_write(const char *path, const char *content) {
    autofree char *folder = path_dirname(path);
    autoclose int fd = dir_make_at(test_dir_fd(), folder, 0755);
    cr_assert_eq(file_replace_at(fd, path_basename(path), content, strlen(content), 0644, FILE_VOLATILE), 0);
}

Json *test_json(const char *text) {
    autofree char *copy = xstrdup(text);
    for (char *quote = copy; (quote = strchr(quote, '\''));)
        *quote = '"';

    Json *json = NULL;
    Error err;
    cr_assert_eq(json_parse(copy, strlen(copy), JSON_LIMITS_TRUSTED, &json, &err), 0, "%s", err.message);
    return json;
}

/* SplitMix64 */
uint64_t test_random(uint64_t *state) {
    uint64_t z = *state += UINT64_C(0x9e3779b97f4a7c15);
    z = (z ^ z >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    z = (z ^ z >> 27) * UINT64_C(0x94d049bb133111eb);
    return z ^ z >> 31;
}
