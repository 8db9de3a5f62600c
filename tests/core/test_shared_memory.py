"""Tensors that go to other processes. Each script runs in a process of its own, which can then fork safely."""

import subprocess
import sys
import textwrap

import pytest

PRELUDE = """
import concurrent.futures, gc, multiprocessing, os, sys, time
import pytest
import rushlight as torch

def bump(tensors):
    for tensor in tensors:
        tensor.data.add_(1)
    return tensors

def bump_from(receive, reply):
    bump(receive())
    reply(None)

def send_rows(queue, is_shared):
    rows = torch.arange(6.0).view(3, 2)
    for row in rows.share_memory_() if is_shared else rows:
        queue.put(row)
"""


def run(tmp_path, script, method="fork"):
    body = textwrap.indent(textwrap.dedent(script), "    ")
    path = tmp_path / "script.py"
    path.write_text(
        f"{PRELUDE}\nif __name__ == '__main__':\n    context = multiprocessing.get_context({method!r}){body}"
    )
    done = subprocess.run([sys.executable, path], capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_the_receiver_writes_the_senders_memory(method, tmp_path):
    script = """
        def check(send):
            requested, base = torch.zeros(2).share_memory_(), torch.zeros(2, 3)
            alone, weight = torch.zeros((), dtype=torch.bfloat16), torch.nn.Parameter(torch.zeros(2))
            send([requested, base[0], base[:, 1], alone, weight, torch.zeros(0)])
            assert requested.tolist() == weight.tolist() == [1, 1]
            assert (base.tolist(), alone.item()) == ([[1, 2, 1], [0, 1, 0]], 1)
            assert base.is_shared() and alone.is_shared() and weight.is_shared()

        def through(send, receive):
            done = context.SimpleQueue()
            worker = context.Process(target=bump_from, args=(receive, done.put))
            worker.start()
            check(lambda tensors: (send(tensors), done.get()))
            worker.join()

        for queue in (context.Queue(), context.SimpleQueue()):
            through(queue.put, queue.get)
        theirs, ours = context.Pipe()
        through(ours.send, theirs.recv)
        with context.Pool(1) as pool:
            check(lambda tensors: pool.apply(bump, (tensors,)))
            sent = torch.nn.Parameter(torch.zeros(2))
            (back,) = pool.apply(bump, ([sent],))
            assert type(back) is torch.nn.Parameter and back.requires_grad and back.data_ptr() == sent.data_ptr()
        with concurrent.futures.ProcessPoolExecutor(1, context) as executor:
            check(lambda tensors: executor.submit(bump, tensors).result())
    """
    run(tmp_path, script, method)


def test_the_arguments_of_a_spawned_process_are_shared(tmp_path):
    script = """
        base, weight = torch.zeros(3), torch.nn.Parameter(torch.zeros(1))
        worker = context.Process(target=bump, args=([base[1:], base, weight, weight.detach()],))
        worker.start(), worker.join()
        assert (base.tolist(), weight.item()) == ([1, 2, 2], 2)
    """
    run(tmp_path, script, "spawn")


def test_a_worker_may_exit_before_its_results_are_received(tmp_path):
    script = """
        for is_shared in (False, True):
            queue = context.Queue()
            worker = context.Process(target=send_rows, args=(queue, is_shared))
            worker.start(), worker.join()
            if is_shared:
                with pytest.raises(ConnectionError, match="only while its sender is running"):
                    queue.get()
            else:
                assert [queue.get().tolist() for _ in range(3)] == [[0, 1], [2, 3], [4, 5]]
    """
    run(tmp_path, script)


def test_a_compiled_step_follows_a_tensor_that_was_sent(tmp_path):
    script = """
        total, (theirs, ours) = torch.zeros(2), context.Pipe()
        step = torch.compile(lambda: total.add_(1).sum(), fullgraph=True)
        for call in range(12):
            if call == 6:
                ours.send(total)
                received = theirs.recv()
            step()
        assert received.tolist() == total.tolist() == [12, 12] and step.stats.native_calls
    """
    run(tmp_path, script)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_many_tensors_can_be_kept_and_none_leaks(tmp_path):
    script = """
        import resource
        def held():
            return len(os.listdir("/proc/self/fd")) + open("/proc/self/maps").read().count("pym-")

        resource.setrlimit(resource.RLIMIT_NOFILE, (128, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
        with context.Pool(1) as pool:
            pool.apply(bump, ([torch.zeros(1)],))
            before = held()
            kept = pool.map(bump, [[torch.zeros(1)] for _ in range(200)], chunksize=5)
            assert sum(each for (each,) in kept) == 200
            del kept
            pool.apply(int)  # its threads keep their last message
            deadline = time.monotonic() + 60
            while held() > before:
                assert time.monotonic() < deadline, f"{held() - before} segments or descriptors are still held"
                gc.collect()  # each time, since it does nothing while another thread collects
    """
    run(tmp_path, script)


def test_a_free_low_descriptor_does_not_hide_that_most_are_taken(tmp_path):
    script = """
        import resource
        from multiprocessing.reduction import ForkingPickler

        taken = [os.dup(0) for _ in range(100)]
        tensor = torch.zeros(1).share_memory_()
        resource.setrlimit(resource.RLIMIT_NOFILE, (128, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
        os.close(taken[0])  # as when a receiver has just fetched one
        ForkingPickler.dumps(tensor)
        assert resource.getrlimit(resource.RLIMIT_NOFILE)[0] == 256
    """
    run(tmp_path, script)


def test_many_tensors_can_wait_for_a_slow_receiver(tmp_path):
    script = """
        import resource
        from multiprocessing.reduction import ForkingPickler

        resource.setrlimit(resource.RLIMIT_NOFILE, (128, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
        messages = [ForkingPickler.dumps(torch.tensor(number)) for number in range(200)]
        assert [ForkingPickler.loads(each).item() for each in messages] == list(range(200))
    """
    run(tmp_path, script)
