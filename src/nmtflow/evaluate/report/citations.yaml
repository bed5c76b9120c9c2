# The works that a paragraph on methods may cite. The BibTeX key is the key here.
klein2017opennmt:
  cited: Klein et al., 2017
  author: Klein, Guillaume and Kim, Yoon and Deng, Yuntian and Senellart, Jean and Rush, Alexander
  title: "{OpenNMT}: Open-Source Toolkit for Neural Machine Translation"
  booktitle: Proceedings of ACL 2017, System Demonstrations
klein2020efficient:
  cited: Klein et al., 2020
  author: Klein, Guillaume and Zhang, Dakun and Chouteau, Cl{\'e}ment and Crego, Josep and Senellart, Jean
  title: Efficient and High-Quality Neural Machine Translation with {OpenNMT}
  booktitle: Proceedings of the Fourth Workshop on Neural Generation and Translation
wolf2020transformers:
  cited: Wolf et al., 2020
  author: Wolf, Thomas and Debut, Lysandre and Sanh, Victor and Chaumond, Julien and others
  title: "Transformers: State-of-the-Art Natural Language Processing"
  booktitle: "Proceedings of the 2020 Conference on Empirical Methods in Natural Language Processing: System Demonstrations"
molder2021snakemake:
  cited: Mölder et al., 2021
  author: M{\"o}lder, Felix and Jablonski, Kim Philipp and Letcher, Brice and Hall, Michael B. and others
  title: Sustainable data analysis with {Snakemake}
  journal: F1000Research
  volume: 10
  pages: 33
vaswani2017attention:
  cited: Vaswani et al., 2017
  author: Vaswani, Ashish and Shazeer, Noam and Parmar, Niki and Uszkoreit, Jakob and Jones, Llion and Gomez, Aidan N. and Kaiser, {\L}ukasz and Polosukhin, Illia
  title: Attention Is All You Need
  booktitle: Advances in Neural Information Processing Systems 30
koehn2007moses:
  cited: Koehn et al., 2007
  author: Koehn, Philipp and Hoang, Hieu and Birch, Alexandra and Callison-Burch, Chris and others
  title: "{Moses}: Open Source Toolkit for Statistical Machine Translation"
  booktitle: Proceedings of the 45th Annual Meeting of the Association for Computational Linguistics Companion Volume Proceedings of the Demo and Poster Sessions
sennrich2016subwords:
  cited: Sennrich et al., 2016b
  author: Sennrich, Rico and Haddow, Barry and Birch, Alexandra
  title: Neural Machine Translation of Rare Words with Subword Units
  booktitle: Proceedings of the 54th Annual Meeting of the Association for Computational Linguistics
sennrich2016monolingual:
  cited: Sennrich et al., 2016a
  author: Sennrich, Rico and Haddow, Barry and Birch, Alexandra
  title: Improving Neural Machine Translation Models with Monolingual Data
  booktitle: Proceedings of the 54th Annual Meeting of the Association for Computational Linguistics
caswell2019tagged:
  cited: Caswell et al., 2019
  author: Caswell, Isaac and Chelba, Ciprian and Grangier, David
  title: Tagged Back-Translation
  booktitle: Proceedings of the Fourth Conference on Machine Translation
kim2016distillation:
  cited: Kim and Rush, 2016
  author: Kim, Yoon and Rush, Alexander M.
  title: Sequence-Level Knowledge Distillation
  booktitle: Proceedings of the 2016 Conference on Empirical Methods in Natural Language Processing
kudo2018sentencepiece:
  cited: Kudo and Richardson, 2018
  author: Kudo, Taku and Richardson, John
  title: "{SentencePiece}: A simple and language independent subword tokenizer and detokenizer for Neural Text Processing"
  booktitle: "Proceedings of the 2018 Conference on Empirical Methods in Natural Language Processing: System Demonstrations"
reimers2019sentence:
  cited: Reimers and Gurevych, 2019
  author: Reimers, Nils and Gurevych, Iryna
  title: "Sentence-{BERT}: Sentence Embeddings using {Siamese} {BERT}-Networks"
  booktitle: Proceedings of the 2019 Conference on Empirical Methods in Natural Language Processing
hu2022lora:
  cited: Hu et al., 2022
  author: Hu, Edward J. and Shen, Yelong and Wallis, Phillip and Allen-Zhu, Zeyuan and others
  title: "{LoRA}: Low-Rank Adaptation of Large Language Models"
  booktitle: International Conference on Learning Representations
liang2021rdrop:
  cited: Liang et al., 2021
  author: Liang, Xiaobo and Wu, Lijun and Li, Juntao and Wang, Yue and others
  title: "{R-Drop}: Regularized Dropout for Neural Networks"
  booktitle: Advances in Neural Information Processing Systems
liu2025muon:
  cited: Liu et al., 2025
  author: Liu, Jingyuan and Su, Jianlin and others
  title: Muon is Scalable for {LLM} Training
  journal: arXiv preprint arXiv:2502.16982
post2018sacrebleu:
  cited: Post, 2018
  author: Post, Matt
  title: A Call for Clarity in Reporting {BLEU} Scores
  booktitle: "Proceedings of the Third Conference on Machine Translation: Research Papers"
papineni2002bleu:
  cited: Papineni et al., 2002
  author: Papineni, Kishore and Roukos, Salim and Ward, Todd and Zhu, Wei-Jing
  title: "{BLEU}: a Method for Automatic Evaluation of Machine Translation"
  booktitle: Proceedings of the 40th Annual Meeting of the Association for Computational Linguistics
popovic2015chrf:
  cited: Popović, 2015
  author: Popovi{\'c}, Maja
  title: "{chrF}: character n-gram {F}-score for automatic {MT} evaluation"
  booktitle: Proceedings of the Tenth Workshop on Statistical Machine Translation
popovic2017chrf:
  cited: Popović, 2017
  author: Popovi{\'c}, Maja
  title: "{chrF++}: words helping character n-grams"
  booktitle: Proceedings of the Second Conference on Machine Translation
snover2006ter:
  cited: Snover et al., 2006
  author: Snover, Matthew and Dorr, Bonnie and Schwartz, Rich and Micciulla, Linnea and Makhoul, John
  title: A Study of Translation Edit Rate with Targeted Human Annotation
  booktitle: Proceedings of the 7th Conference of the Association for Machine Translation in the Americas
rei2020comet:
  cited: Rei et al., 2020
  author: Rei, Ricardo and Stewart, Craig and Farinha, Ana C and Lavie, Alon
  title: "{COMET}: A Neural Framework for {MT} Evaluation"
  booktitle: Proceedings of the 2020 Conference on Empirical Methods in Natural Language Processing
koehn2004significance:
  cited: Koehn, 2004
  author: Koehn, Philipp
  title: Statistical Significance Tests for Machine Translation Evaluation
  booktitle: Proceedings of the 2004 Conference on Empirical Methods in Natural Language Processing
clark2011optimizer:
  cited: Clark et al., 2011
  author: Clark, Jonathan H. and Dyer, Chris and Lavie, Alon and Smith, Noah A.
  title: "Better Hypothesis Testing for Statistical Machine Translation: Controlling for Optimizer Instability"
  booktitle: "Proceedings of the 49th Annual Meeting of the Association for Computational Linguistics: Human Language Technologies"
johnson2017multilingual:
  cited: Johnson et al., 2017
  author: Johnson, Melvin and Schuster, Mike and Le, Quoc V. and Krikun, Maxim and Wu, Yonghui and others
  title: "{G}oogle's Multilingual Neural Machine Translation System: Enabling Zero-Shot Translation"
  journal: Transactions of the Association for Computational Linguistics
  volume: 5
