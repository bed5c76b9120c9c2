"""The optimizer's state in a checkpoint of 79ecb9a goes on as it was."""

from trainings import Training, serving


def test_the_moments_of_a_transposed_matrix_follow_their_gradients(trainer, tmp_path):
    code = """
from nmtflow.config import migrations
weights = torch.nn.Parameter(torch.zeros(3, 2).T)
weights.grad = gradient = torch.arange(6.0).view(2, 3)
adam = torch.optim.AdamW([weights], betas=(0.5, 0.5), fused=True)
adam.step()
moment = migrations.adam_state(adam.state_dict())["state"][0]["exp_avg"]
assert moment.is_contiguous() and torch.equal(moment, gradient / 2)
"""
    with serving(trainer) as server:
        assert Training(server, tmp_path).python(code).status == 0
