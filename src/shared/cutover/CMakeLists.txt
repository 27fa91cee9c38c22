# The form of an attestation, and how one is made and judged.
add_module(attestation attestation.c ci-run.c rules.c smoke-artifact.c statement.c utc.c USES evidence)

# Every build asks for the commit, but commit.c is rewritten only when the answer changes. Only the supervisors
# link it, so a new commit costs one small file and their two links.
set(commit_c ${CMAKE_CURRENT_BINARY_DIR}/commit.c)
add_custom_target(find-commit BYPRODUCTS ${commit_c} VERBATIM
    COMMAND ${PROJECT_SOURCE_DIR}/packaging/source-commit ${commit_c})

add_module(cutover gate.c programs.c ${commit_c} USES attestation policy)
add_dependencies(cutover find-commit)
