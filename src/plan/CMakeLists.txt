add_module(plan blueprint.c cached-filter.c plan.c USES policy filter)
