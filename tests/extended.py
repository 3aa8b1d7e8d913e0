"""The slow tests that do not fit into CI's 40 minutes. `.ci/run pytest -n 4 -m extended` runs them.

They are the longest ones, and further variants of tests that CI runs.
"""

import re

_IDS = re.compile(
    "|".join(
        [
            r"test_from_nothing_to_an_application",
            r"test_a_goal_fixes_three_bugs_in_a_library",
            r"test_an_editable_install_outside_the_checkout\w+\[a finder",
            r"test_a_new_clone_of_a_vite_app_is_installed|test_a_vite_app_needs_no_setup",
            r"test_a_task_may_add_a_dependency_to_|test_a_django_app_is_told",
            r"test_a_node_workspace\[(Yarn|npm|pinned pnpm)",
            r"test_a_python_part_that_nobody_has_installed\[(pip|poetry)",
            r"test_a_429_and_a_500\w+\[(claude-vertex|acp-|opencode|api-(?!chat))",
            r"test_a_hang_ends_the_call\w+\[(?!claude\]|command|api-chat)",
            r"test_(it_plans_without_tools|it_gets_mcp_servers)\w+\[acp-copilot",
            r"test_a_real_agent(_sees_the_screen|s_key_is_refused)\w+\[codex",
            r"test_watch\.py::test_(?!an_issue_becomes|the_token)\w+\[(\S+-)?gitea",
            r"test_a_(resolved_thread|failure_of_ci|remark_that_asks)\w+\[gitea",
            r"test_a_hundred_kills|test_kills_among_jobs\w+\[none|test_thirty_tasks_outlive",
            r"test_random_sequences\[[1-9]",
            r"test_every_page_agrees_with_json|test_every_page_is_accessible",
            r"test_maven_with_a_mirror|test_a_labelled_task_from_the_wait|test_kills_give_no_second",
            r"test_a_dead_button_ends|test_headings_styled_in_libreoffice",
            r"test_it_plans_without_tools\w+\[api-(google|openai)",
        ]
    )
)


def is_extended(test_id):
    return bool(_IDS.search(test_id))
