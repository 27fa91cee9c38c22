add_module(plan blueprint.c plan.c USES policy filter)
