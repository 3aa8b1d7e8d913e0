"""A job as Temporal sees it: a workflow with one activity, which one worker takes from a queue.

The coordinator runs this workflow, and answers its queries. Temporal relays queries without storing them, so
prompts, code and logs are sent as queries, and the workflow's history holds only names.
"""

from datetime import timedelta

from temporalio import workflow
from temporalio.common import RetryPolicy

from signoff._cluster.job_files import JobFiles

LIFETIME = timedelta(days=30)
JOB_FILES: dict[str, JobFiles] = {}
"""The job files of each run in this process, by the run's task queue."""


@workflow.defn(name="signoff-job", sandboxed=False)
class JobWorkflow:
    @workflow.run
    async def run(self, queue: str) -> None:
        # There is no heartbeat timeout here: it would also end every job while the server is down.
        await workflow.execute_activity(
            "work",
            task_queue=queue,
            start_to_close_timeout=LIFETIME,
            retry_policy=RetryPolicy(backoff_coefficient=1),
            cancellation_type=workflow.ActivityCancellationType.WAIT_CANCELLATION_COMPLETED,
        )

    @workflow.query
    def fetch(self, name: str, known: list[str], offset: int) -> bytes | None:
        info = workflow.info()
        return JOB_FILES[info.task_queue].piece(info.workflow_id, name, known, offset)

    @workflow.query
    def hand_in(self, offset: int, piece: bytes) -> None:
        info = workflow.info()
        JOB_FILES[info.task_queue].store_piece(info.workflow_id, offset, piece)
