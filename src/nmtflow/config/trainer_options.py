"""What nmtflow knows about each of the trainer's options, which have OpenNMT-py's names.

The trainer's Python imports this module too, so it needs no library.
"""

# Which options a user may set

# OpenNMT-py options that the workflow must set itself, with the key to use instead.
RESERVED = {
    "train_steps": "train.steps",
    "seed": "train.seed",
    "augment": "train.augment",
    "parent": "train.from",
    "lora": "train.lora",
    "mixture": "corpora",
    "directions": "directions",
    "sampling_temperature": "train.sampling_temperature",
    "gpu_ranks": "train.gpus",
    "world_size": "train.gpus",
    "parallel_mode": "train.gpus",
    "gpu_backend": "train.device",
    "master_ip": "train.nodes",
    "master_port": "train.nodes",
    "timeout": "train.nodes",
    "single_pass": "train.steps",
    "data": "corpora",
    "src_vocab": "tokenizer",
    "tgt_vocab": "tokenizer",
    "share_vocab": "tokenizer",
    "save_model": "output",
    "save_format": "output",
    "log_file": "output",
    "tensorboard_log_dir": "output",
    "config": "train.options",
    "save_config": "train.options",
}

# Options that only OpenNMT-py's own loop or loader would act on, with the reason.
UNSUPPORTED = {
    name: reason
    for reason, names in {
        "`train.from` starts from another model": "train_from reset_optim update_vocab "
        "override_opts",
        "`train.lora` adapts a pretrained model": "lora_layers lora_embedding quant_layers",
        "`export` averages the last fifth of the steps": "average_decay average_every",
        "`export` scores dev by BLEU, and training by its loss": "valid_metrics scoring_debug "
        "dump_preds",
        "every bucket has `bucket_size` pairs": "bucket_size_init bucket_size_increment",
        "the precision is torch's own, chosen by `model_dtype`": "apex_opt_level loss_scale",
        "it stops OpenNMT-py before training": "n_sample dump_transforms",
        "the data is plain parallel text": "n_src_feats lambda_align zero_out_prompt_loss",
        "the model is a Transformer that CTranslate2 can run": "truncated_decoder copy_attn",
        "curves go to progress.json and TensorBoard": "exp exp_host",
    }.items()
    for name in names.split()
}

OWN_OPTIONS = (
    "augment",
    "sort_by_length",
    "weight_decay",
    "subword_dropout",
    "r_drop",
    "activation_dropout",
    "start_dropout_steps",
    "cuda_graphs",
    "parent",
    "mixture",
    "directions",
    "sampling_temperature",
)
"""These options are nmtflow's own, and no toolkit's."""
MUON = "muon"
"""A value of `optim` that is nmtflow's own too."""
ABOUT_DATA = (
    *("data", "src_vocab", "share_vocab", "src_vocab_size", "tgt_vocab_size"),
    *("parent", "mixture", "directions"),
)
"""The options that name files and their sizes. The steps on data write them."""


# What an option decides

SHAPE_OPTIONS = (
    *("encoder_type", "decoder_type", "self_attn_type", "layers", "enc_layers", "dec_layers"),
    *("hidden_size", "word_vec_size", "transformer_ff", "heads", "pos_ffn_activation_fn"),
    *("position_encoding", "position_encoding_type", "max_relative_positions", "norm_eps"),
    *("share_embeddings", "share_decoder_embeddings", "add_qkvbias", "add_ffnbias", "multiquery"),
)
"""The options of OpenNMT-py that a child must share with its parent."""

# These options decide only where a training ends.
ENDING = ("train_steps", "valid_steps", "early_stopping", "early_stopping_criteria")
# With any value of these, it makes the same updates on the way there, but for rounding.
INCIDENTAL = (
    "cuda_graphs",
    "gradient_checkpointing",
    "keep_checkpoint",
    "model_dtype",
    "num_workers",
    "prefetch_factor",
    "report_every",
    "save_checkpoint_steps",
    "tensorboard",
    "use_ckpting",
    "valid_batch_size",
)

CHANGE_THE_MEMORY = (
    "model_dtype",
    "gradient_checkpointing",
    "optim",
    "max_relative_positions",
    "lora",
)
# These must agree with the width or the heads.
TIED_TO_WIDTH = {
    *("src_word_vec_size", "tgt_word_vec_size", "enc_hid_size", "dec_hid_size", "feat_vec_size"),
    *("both_embeddings", "src_embeddings", "tgt_embeddings"),
    *("pre_word_vecs_enc", "pre_word_vecs_dec"),
    *("rotary_dim", "num_kv", "alignment_heads"),
}
# The endings of the options that name a file to read.
FILES_READ = ("_embeddings", "_model", "_path", "_vocab", "_vecs_enc", "_vecs_dec")
FILES_WRITTEN = {"save_data"}


# Small values for the rehearsal, by the range in which an option's usual values lie

SMALL_ABOVE_ZERO = {
    "layers": 1,
    "enc_layers": 1,
    "dec_layers": 1,
    "transformer_ff": 32,
    "max_relative_positions": 8,
    "accum_count": 1,
    "bucket_size": 256,
    "learning_rate": 0.001,
    "learning_rate_decay": 0.5,
    "warmup_steps": 100,
    "start_decay_steps": 100,
    "start_dropout_steps": 1,
    "decay_steps": 100,
    "early_stopping": 10,
    "valid_steps": 1,
    "report_every": 1,
    "save_checkpoint_steps": 1,
    "keep_checkpoint": 2,
    "src_seq_length": 1000,
    "tgt_seq_length": 1000,
    "src_vocab_size": 1000,
    "tgt_vocab_size": 1000,
}
SMALL_FROM_ZERO = {
    "max_grad_norm": 1,
    "num_workers": 0,
    "src_words_min_frequency": 0,
    "tgt_words_min_frequency": 0,
}
SMALL_SHARES = dict.fromkeys(["dropout", "attention_dropout", "label_smoothing"], 0.1) | {
    "weight_decay": 0.1,
    "adam_beta1": 0.9,
    "adam_beta2": 0.98,
}
