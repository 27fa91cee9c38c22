#include "sandboxctl/folders/link-check.h"

#include "support.h"

/* The folder has sub/deep/file. Each of the pairs is a link of the download, as its path and its target. The
 * link that is checked is the first. */
static bool leads_out(const char *const *pairs) {
    autodone(nodes) Nodes links = { 0 };

    test_write("sub/deep/file", "");
    for (const char *const *pair = pairs; *pair; pair += 2)
        nodes_add(&links, &(Node){ (char *) pair[0], S_IFLNK, .target = (char *) pair[1] });
    nodes_sort(&links);
    return link_may_lead_out(test_dir_fd(), &links, nodes_find(&links, pairs[0]));
}

#define LEADS_OUT(...) leads_out((const char *const[]){ __VA_ARGS__, NULL })

Test(link_check, a_link_may_go_anywhere_inside) {
    cr_assert_not(LEADS_OUT("a", "sub/deep/file"));
    cr_assert_not(LEADS_OUT("a", "."));
    cr_assert_not(LEADS_OUT("a", "./sub//deep/"));
    cr_assert_not(LEADS_OUT("a", "sub/deep/../.."));
    cr_assert_not(LEADS_OUT("a", "..."));
    cr_assert_not(LEADS_OUT("sub/deep/a", "../.."));
    cr_assert_not(LEADS_OUT("sub/a", "../b/file", "b", "c", "c", "sub/deep"));
}

Test(link_check, a_link_may_dangle_or_loop) {
    cr_assert_not(LEADS_OUT("a", "missing/too"));
    cr_assert_not(LEADS_OUT("a", "sub/deep/file/below"));
    cr_assert_not(LEADS_OUT("a", "a"));
    cr_assert_not(LEADS_OUT("a", "b/b", "b", "a/a"));
}

Test(link_check, a_target_may_not_be_absolute_or_climb_above_the_top) {
    cr_assert(LEADS_OUT("a", "/"));
    cr_assert(LEADS_OUT("a", ".."));
    cr_assert(LEADS_OUT("a", "./../x"));
    cr_assert(LEADS_OUT("a", "sub/../../x"));
    cr_assert(LEADS_OUT("sub/deep/a", "../../.."));
}

Test(link_check, a_chain_is_followed_whatever_its_order) {
    cr_assert(LEADS_OUT("a", "z/x", "z", "/etc"));
    cr_assert(LEADS_OUT("z", "a/x", "a", "m", "m", ".."));
    cr_assert(LEADS_OUT("a", "z/..", "z", "."));
    cr_assert(LEADS_OUT("a", "sub/up/..", "sub/up", ".."));
}

Test(link_check, a_link_that_was_there_before_is_followed) {
    cr_assert_eq(symlinkat("/etc", test_dir_fd(), "out"), 0);
    cr_assert_eq(symlinkat("sub", test_dir_fd(), "in"), 0);
    cr_assert(LEADS_OUT("a", "out/passwd"));
    cr_assert(LEADS_OUT("a", "b/out", "b", "."));
    cr_assert_not(LEADS_OUT("a", "in/deep"));
    cr_assert_not(LEADS_OUT("a", "out/deep", "out", "sub"));
}

/* A later download could make each of these names a link to ".". */
Test(link_check, only_a_real_folder_may_come_before_two_dots) {
    cr_assert(LEADS_OUT("a", "missing/../x"));
    cr_assert(LEADS_OUT("a", "b/../x", "b", "sub/deep"));
    cr_assert(LEADS_OUT("a", "a/../x"));
}
