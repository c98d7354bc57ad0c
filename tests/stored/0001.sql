-- A scripted search, as format version 0001 stored it.
BEGIN TRANSACTION;
CREATE TABLE alembic_version (
	version_num VARCHAR(32) NOT NULL, 
	CONSTRAINT alembic_version_pkc PRIMARY KEY (version_num)
);
INSERT INTO "alembic_version" VALUES('0001');
CREATE TABLE candidates (
	id INTEGER NOT NULL, 
	search_id INTEGER NOT NULL, 
	identity TEXT NOT NULL, 
	name TEXT NOT NULL, 
	selection TEXT NOT NULL, 
	reason TEXT NOT NULL, 
	parent_id INTEGER, 
	axis TEXT, 
	recipe TEXT NOT NULL, 
	coverage TEXT NOT NULL, 
	active_bytes BIGINT NOT NULL, 
	bits DOUBLE NOT NULL, 
	checkpoint TEXT, 
	assessment TEXT, 
	pruned BOOLEAN NOT NULL, 
	evidence TEXT NOT NULL, 
	created_at DATETIME NOT NULL, 
	CONSTRAINT pk_candidates PRIMARY KEY (id), 
	CONSTRAINT fk_candidates_parent_id FOREIGN KEY(parent_id) REFERENCES candidates (id), 
	CONSTRAINT fk_candidates_search_id FOREIGN KEY(search_id) REFERENCES searches (id), 
	CONSTRAINT uq_candidates_search_id_identity UNIQUE (search_id, identity)
);
INSERT INTO "candidates" VALUES(1,1,'7cb84db9913092bde643bde2909e8cb95920f9e54a3d70f3e141e84b6af48368','BF16','baseline','The unquantized model, which every candidate is compared with.',NULL,NULL,'{"format":"bf16","families":{},"groups":{},"algorithm":"max"}','{"BF16":1.0}',390472,16.0,NULL,'{"verdict":"pass","reason":"python-docs drops 0.00 pp (95% interval −0.10 to 0.10) against a limit of 1 pp.","benchmarks":[{"baseline":50.0,"score":50.0,"drop_pp":0.0,"interval_pp":[-0.09594432897020229,0.09594432897020229],"n":4000,"lost":0,"gained":0,"name":"python-docs","limit_pp":1.0,"verdict":"pass","close":false,"reruns":0,"unseen":null,"passages_left":332,"confirmed":false}],"scored_on":["cpu f"]}',0,'37846878684dd4a5766a35928162f3943891000e969b40a1392fdd5adc6ae5ac','2026-12-25 14:57:46.410122');
INSERT INTO "candidates" VALUES(2,1,'709be1061a6818847f81aae54d877a90795cccd8a2f92802ef73b5639afdd659','FP8 reference','reference','ModelOpt''s FP8 preset, the safe choice.',NULL,NULL,'{"format":"fp8","families":{},"groups":{},"algorithm":"max"}','{"FP8":1.0}',259512,8.0,'{"folder":"e4594a9836de4861a52be7176dcb36ed","files":{"model.safetensors":{"size":3,"sha256":"7b1bd53949b752d143d871408483b5382371b5bc48d195d0c040ec93cfa2748b"}},"findings":[],"calibration_tokens":256}','{"verdict":"pass","reason":"python-docs drops 0.00 pp (95% interval −0.10 to 0.10) against a limit of 1 pp.","benchmarks":[{"baseline":50.0,"score":50.0,"drop_pp":0.0,"interval_pp":[-0.09594432897020229,0.09594432897020229],"n":4000,"lost":0,"gained":0,"name":"python-docs","limit_pp":1.0,"verdict":"pass","close":false,"reruns":0,"unseen":null,"passages_left":332,"confirmed":false}],"scored_on":["cpu f"]}',0,'1c107890c8efc755a5af386ae30d4013a63b4317f2bb9da2c391290ffcf32fa9','2026-12-25 14:57:46.435478');
INSERT INTO "candidates" VALUES(3,1,'8458bd6fc85f95e0bdf09925bad34386218ede27bd008d6d8d1324e8a5b14b7a','W4A16 NVFP4 preset','preset','ModelOpt''s preset, the family''s cheapest.',NULL,NULL,'{"format":"w4a16-nvfp4","families":{},"groups":{},"algorithm":"max"}','{"W4A16 NVFP4":1.0}',202112,4.5,'{"folder":"1b5fe9d5730740b581abd58fa88f1039","files":{"model.safetensors":{"size":3,"sha256":"32209ccbf8a8e509b9027698cc173343a2695e8ecdbe899bf5335a3100c956fc"}},"findings":[],"calibration_tokens":256}','{"verdict":"fail","reason":"python-docs drops 5.00 pp (95% interval 4.05 to 5.99) against a limit of 1 pp.","benchmarks":[{"baseline":50.0,"score":45.0,"drop_pp":5.0,"interval_pp":[4.046442650195485,5.987902887071858],"n":4000,"lost":300,"gained":100,"name":"python-docs","limit_pp":1.0,"verdict":"fail","close":false,"reruns":0,"unseen":null,"passages_left":332,"confirmed":false}],"scored_on":["cpu f"]}',0,'e63a72171293f17ee8687e62b150c54bd70a520a4e976e2226522f80f909979a','2026-12-25 14:57:46.436402');
INSERT INTO "candidates" VALUES(4,1,'37f67e0b31afdf83c3d83cbedacdac639a8af4ae2c33d1fbe11d6e2b08ff9ca6','W4A16 NVFP4, attention in FP8','manual','Shows how much of the preset''s drop comes from attention layers.',3,'modules','{"format":"w4a16-nvfp4","families":{"attention":"fp8"},"groups":{},"algorithm":"max"}','{"W4A16 NVFP4":0.75,"FP8":0.25}',216480,5.375,'{"folder":"916bbd89bd404c3c91b4ba8cead828eb","files":{"model.safetensors":{"size":5,"sha256":"2426c712236e5c91271112a202b0f5c9d432557be2f5b98a92ca440919c45a87"}},"findings":[],"calibration_tokens":256}','{"verdict":"fail","reason":"python-docs drops 5.00 pp (95% interval 4.05 to 5.99) against a limit of 1 pp.","benchmarks":[{"baseline":50.0,"score":45.0,"drop_pp":5.0,"interval_pp":[4.046442650195485,5.987902887071858],"n":4000,"lost":300,"gained":100,"name":"python-docs","limit_pp":1.0,"verdict":"fail","close":false,"reruns":0,"unseen":null,"passages_left":332,"confirmed":false}],"scored_on":["cpu f"]}',0,'f9b1b240efa3054345ec084cae8847443082f049cffa4564a03e7076701412a6','2026-12-25 14:57:46.439775');
INSERT INTO "candidates" VALUES(5,1,'9e99adb9b438dc12e073e8e4b0633993e4ed81b385a07cbfdae5d18344c04826','W4A16 NVFP4, MLP in FP8','manual','Shows how much of the preset''s drop comes from MLP layers.',3,'modules','{"format":"w4a16-nvfp4","families":{"mlp":"fp8"},"groups":{},"algorithm":"max"}','{"W4A16 NVFP4":0.25,"FP8":0.75}',245144,7.125,'{"folder":"cf4635b7ab4a4d3aae438df4fb29b985","files":{"model.safetensors":{"size":5,"sha256":"b30af40fe828f361848fcec29b0726536bae7d53e2028b2e5f4e872f73d98eeb"}},"findings":[],"calibration_tokens":256}','{"verdict":"pass","reason":"python-docs drops 0.00 pp (95% interval −0.10 to 0.10) against a limit of 1 pp.","benchmarks":[{"baseline":50.0,"score":50.0,"drop_pp":0.0,"interval_pp":[-0.09594432897020229,0.09594432897020229],"n":4000,"lost":0,"gained":0,"name":"python-docs","limit_pp":1.0,"verdict":"pass","close":false,"reruns":0,"unseen":null,"passages_left":332,"confirmed":false}],"scored_on":["cpu f"]}',0,'3158fab373ec4db7a7c9bbf3ce081489451f3029c2f7f0b9b7c08b01eb0a06e8','2026-12-25 14:57:46.440483');
INSERT INTO "candidates" VALUES(6,1,'0271385c2e7650cf2d39604f1df85d8e263b7a61b1bd6f8dc4dd47174f9abb37','AutoQuantize 6.25 bits','autoquantize','Halves the range of 4.5 to 8 bits in which the limit is sought.',3,'budget','{"format":"w4a16-nvfp4","families":{},"groups":{"model.layers.0.self_attn.o_proj":"fp8","model.layers.0.mlp.down_proj":"fp8","model.layers.1.self_attn.q_proj+k_proj+v_proj":"fp8","model.layers.1.mlp.gate_proj+up_proj":"fp8"},"algorithm":"max"}','{"W4A16 NVFP4":0.5,"FP8":0.5}',230812,6.25,'{"folder":"08c4fff24e2349c8925bbf99531ecd21","files":{"model.safetensors":{"size":4,"sha256":"114662d43e5a7e5a16f8ea2bac33f6f3feb7daa27a7ef26629ed5d29a75ea2c0"}},"findings":[],"calibration_tokens":256}','{"verdict":"pass","reason":"python-docs drops 0.00 pp (95% interval −0.05 to 0.05) against a limit of 1 pp.","benchmarks":[{"baseline":50.0,"score":50.0,"drop_pp":0.0,"interval_pp":[-0.04799518881599808,0.047995188815998076],"n":8000,"lost":0,"gained":0,"name":"python-docs","limit_pp":1.0,"verdict":"pass","close":false,"reruns":1,"unseen":{"baseline":50.0,"score":50.0,"drop_pp":0.0,"interval_pp":[-0.09594432897020229,0.09594432897020229],"n":4000,"lost":0,"gained":0},"passages_left":312,"confirmed":true}],"scored_on":["cpu f"]}',0,'b398b20df72f3036afeba964254f3100d1832430ee0d32110e974f61328dc57f','2026-12-25 14:57:46.603638');
CREATE TABLE decisions (
	id INTEGER NOT NULL, 
	search_id INTEGER NOT NULL, 
	candidate_id INTEGER NOT NULL, 
	action TEXT NOT NULL, 
	author TEXT NOT NULL, 
	reason TEXT NOT NULL, 
	override BOOLEAN NOT NULL, 
	checkpoint TEXT, 
	assessment TEXT, 
	created_at DATETIME NOT NULL, 
	CONSTRAINT pk_decisions PRIMARY KEY (id), 
	CONSTRAINT fk_decisions_candidate_id FOREIGN KEY(candidate_id) REFERENCES candidates (id), 
	CONSTRAINT fk_decisions_search_id FOREIGN KEY(search_id) REFERENCES searches (id)
);
INSERT INTO "decisions" VALUES(1,1,6,'promote','member','',0,'29bad087032914818456f82b22d896007f94613a10434c54b4785426b17579ef','{"verdict":"pass","reason":"python-docs drops 0.00 pp (95% interval −0.05 to 0.05) against a limit of 1 pp.","benchmarks":[{"baseline":50.0,"score":50.0,"drop_pp":0.0,"interval_pp":[-0.04799518881599808,0.047995188815998076],"n":8000,"lost":0,"gained":0,"name":"python-docs","limit_pp":1.0,"verdict":"pass","close":false,"reruns":1,"unseen":{"baseline":50.0,"score":50.0,"drop_pp":0.0,"interval_pp":[-0.09594432897020229,0.09594432897020229],"n":4000,"lost":0,"gained":0},"passages_left":312,"confirmed":true}],"scored_on":["cpu f"]}','2026-12-25 14:57:46.795000');
CREATE TABLE events (
	id INTEGER NOT NULL, 
	search_id INTEGER NOT NULL, 
	kind TEXT NOT NULL, 
	message TEXT NOT NULL, 
	author TEXT, 
	candidate_id INTEGER, 
	job_id INTEGER, 
	created_at DATETIME NOT NULL, 
	CONSTRAINT pk_events PRIMARY KEY (id), 
	CONSTRAINT fk_events_search_id FOREIGN KEY(search_id) REFERENCES searches (id)
);
INSERT INTO "events" VALUES(1,1,'search.created','/models/model','member',NULL,NULL,'2026-12-25 14:57:46.373138');
INSERT INTO "events" VALUES(2,1,'job.running','Profile the model, attempt 1: running. Starting on test',NULL,NULL,1,'2026-12-25 14:57:46.397561');
INSERT INTO "events" VALUES(3,1,'job.succeeded','Profile the model, attempt 1: succeeded.',NULL,NULL,1,'2026-12-25 14:57:46.404217');
INSERT INTO "events" VALUES(4,1,'candidate.added','BF16: The unquantized model, which every candidate is compared with.',NULL,1,NULL,'2026-12-25 14:57:46.411140');
INSERT INTO "events" VALUES(5,1,'job.running','Score BF16, attempt 1: running. Starting on test',NULL,1,2,'2026-12-25 14:57:46.416743');
INSERT INTO "events" VALUES(6,1,'job.succeeded','Score BF16, attempt 1: succeeded.',NULL,1,2,'2026-12-25 14:57:46.422456');
INSERT INTO "events" VALUES(7,1,'candidate.scored','BF16: scored.',NULL,1,NULL,'2026-12-25 14:57:46.432488');
INSERT INTO "events" VALUES(8,1,'candidate.added','FP8 reference: ModelOpt''s FP8 preset, the safe choice.',NULL,2,NULL,'2026-12-25 14:57:46.436616');
INSERT INTO "events" VALUES(9,1,'candidate.added','W4A16 NVFP4 preset: ModelOpt''s preset, the family''s cheapest.',NULL,3,NULL,'2026-12-25 14:57:46.437553');
INSERT INTO "events" VALUES(10,1,'candidate.added','W4A16 NVFP4, attention in FP8: Shows how much of the preset''s drop comes from attention layers.',NULL,4,NULL,'2026-12-25 14:57:46.440668');
INSERT INTO "events" VALUES(11,1,'candidate.added','W4A16 NVFP4, MLP in FP8: Shows how much of the preset''s drop comes from MLP layers.',NULL,5,NULL,'2026-12-25 14:57:46.441491');
INSERT INTO "events" VALUES(12,1,'job.running','Quantize FP8 reference, attempt 1: running. Starting on test',NULL,2,3,'2026-12-25 14:57:46.449516');
INSERT INTO "events" VALUES(13,1,'job.succeeded','Quantize FP8 reference, attempt 1: succeeded.',NULL,2,3,'2026-12-25 14:57:46.453627');
INSERT INTO "events" VALUES(14,1,'job.running','Score FP8 reference, attempt 1: running. Starting on test',NULL,2,8,'2026-12-25 14:57:46.465430');
INSERT INTO "events" VALUES(15,1,'job.succeeded','Score FP8 reference, attempt 1: succeeded.',NULL,2,8,'2026-12-25 14:57:46.471284');
INSERT INTO "events" VALUES(16,1,'candidate.scored','FP8 reference: pass. python-docs drops 0.00 pp (95% interval −0.10 to 0.10) against a limit of 1 pp.',NULL,2,NULL,'2026-12-25 14:57:46.475665');
INSERT INTO "events" VALUES(17,1,'job.running','Quantize W4A16 NVFP4 preset, attempt 1: running. Starting on test',NULL,3,4,'2026-12-25 14:57:46.483148');
INSERT INTO "events" VALUES(18,1,'job.succeeded','Quantize W4A16 NVFP4 preset, attempt 1: succeeded.',NULL,3,4,'2026-12-25 14:57:46.487349');
INSERT INTO "events" VALUES(19,1,'job.running','Score W4A16 NVFP4 preset, attempt 1: running. Starting on test',NULL,3,9,'2026-12-25 14:57:46.496843');
INSERT INTO "events" VALUES(20,1,'job.succeeded','Score W4A16 NVFP4 preset, attempt 1: succeeded.',NULL,3,9,'2026-12-25 14:57:46.502115');
INSERT INTO "events" VALUES(21,1,'candidate.scored','W4A16 NVFP4 preset: fail. python-docs drops 5.00 pp (95% interval 4.05 to 5.99) against a limit of 1 pp.',NULL,3,NULL,'2026-12-25 14:57:46.506314');
INSERT INTO "events" VALUES(22,1,'job.running','Quantize W4A16 NVFP4, attention in FP8, attempt 1: running. Starting on test',NULL,4,5,'2026-12-25 14:57:46.513188');
INSERT INTO "events" VALUES(23,1,'job.succeeded','Quantize W4A16 NVFP4, attention in FP8, attempt 1: succeeded.',NULL,4,5,'2026-12-25 14:57:46.517252');
INSERT INTO "events" VALUES(24,1,'job.running','Score W4A16 NVFP4, attention in FP8, attempt 1: running. Starting on test',NULL,4,10,'2026-12-25 14:57:46.526950');
INSERT INTO "events" VALUES(25,1,'job.succeeded','Score W4A16 NVFP4, attention in FP8, attempt 1: succeeded.',NULL,4,10,'2026-12-25 14:57:46.532497');
INSERT INTO "events" VALUES(26,1,'candidate.scored','W4A16 NVFP4, attention in FP8: fail. python-docs drops 5.00 pp (95% interval 4.05 to 5.99) against a limit of 1 pp.',NULL,4,NULL,'2026-12-25 14:57:46.536713');
INSERT INTO "events" VALUES(27,1,'job.running','Quantize W4A16 NVFP4, MLP in FP8, attempt 1: running. Starting on test',NULL,5,6,'2026-12-25 14:57:46.543942');
INSERT INTO "events" VALUES(28,1,'job.succeeded','Quantize W4A16 NVFP4, MLP in FP8, attempt 1: succeeded.',NULL,5,6,'2026-12-25 14:57:46.548025');
INSERT INTO "events" VALUES(29,1,'job.running','Score W4A16 NVFP4, MLP in FP8, attempt 1: running. Starting on test',NULL,5,11,'2026-12-25 14:57:46.557179');
INSERT INTO "events" VALUES(30,1,'job.succeeded','Score W4A16 NVFP4, MLP in FP8, attempt 1: succeeded.',NULL,5,11,'2026-12-25 14:57:46.562364');
INSERT INTO "events" VALUES(31,1,'candidate.scored','W4A16 NVFP4, MLP in FP8: pass. python-docs drops 0.00 pp (95% interval −0.10 to 0.10) against a limit of 1 pp.',NULL,5,NULL,'2026-12-25 14:57:46.566525');
INSERT INTO "events" VALUES(32,1,'job.running','Score sensitivity for AutoQuantize, attempt 1: running. Starting on test',NULL,NULL,7,'2026-12-25 14:57:46.573642');
INSERT INTO "events" VALUES(33,1,'job.succeeded','Score sensitivity for AutoQuantize, attempt 1: succeeded.',NULL,NULL,7,'2026-12-25 14:57:46.577209');
INSERT INTO "events" VALUES(34,1,'candidate.added','AutoQuantize 6.25 bits: Halves the range of 4.5 to 8 bits in which the limit is sought.',NULL,6,NULL,'2026-12-25 14:57:46.604796');
INSERT INTO "events" VALUES(35,1,'job.running','Quantize AutoQuantize 6.25 bits, attempt 1: running. Starting on test',NULL,6,12,'2026-12-25 14:57:46.622241');
INSERT INTO "events" VALUES(36,1,'job.succeeded','Quantize AutoQuantize 6.25 bits, attempt 1: succeeded.',NULL,6,12,'2026-12-25 14:57:46.626905');
INSERT INTO "events" VALUES(37,1,'job.running','Score AutoQuantize 6.25 bits, attempt 1: running. Starting on test',NULL,6,13,'2026-12-25 14:57:46.648463');
INSERT INTO "events" VALUES(38,1,'job.succeeded','Score AutoQuantize 6.25 bits, attempt 1: succeeded.',NULL,6,13,'2026-12-25 14:57:46.653766');
INSERT INTO "events" VALUES(39,1,'candidate.scored','AutoQuantize 6.25 bits: pass. python-docs drops 0.00 pp (95% interval −0.10 to 0.10) against a limit of 1 pp.',NULL,6,NULL,'2026-12-25 14:57:46.658695');
INSERT INTO "events" VALUES(40,1,'job.running','Confirm AutoQuantize 6.25 bits, attempt 1: running. Starting on test',NULL,6,14,'2026-12-25 14:57:46.712906');
INSERT INTO "events" VALUES(41,1,'job.succeeded','Confirm AutoQuantize 6.25 bits, attempt 1: succeeded.',NULL,6,14,'2026-12-25 14:57:46.721309');
INSERT INTO "events" VALUES(42,1,'candidate.scored','AutoQuantize 6.25 bits: pass. python-docs drops 0.00 pp (95% interval −0.05 to 0.05) against a limit of 1 pp.',NULL,6,NULL,'2026-12-25 14:57:46.729688');
INSERT INTO "events" VALUES(43,1,'search.state','finished: AutoQuantize 6.25 bits is the cheapest passing recipe: it reads 230.8 kB per token, 41% less than BF16. python-docs limits it, with a drop of 0.00 pp (95% interval −0.05 to 0.05) against 1 pp. On unseen passages alone, python-docs drops 0.00 pp (95% interval −0.10 to 0.10).',NULL,NULL,NULL,'2026-12-25 14:57:46.770602');
INSERT INTO "events" VALUES(44,1,'candidate.decided','AutoQuantize 6.25 bits: promote. ','member',6,NULL,'2026-12-25 14:57:46.795760');
INSERT INTO "events" VALUES(45,1,'search.tagged','kept','member',NULL,NULL,'2026-12-25 14:57:46.841767');
INSERT INTO "events" VALUES(46,1,'search.noted','A note.','member',NULL,NULL,'2026-12-25 14:57:46.848172');
CREATE TABLE idempotency_keys (
	id INTEGER NOT NULL, 
	"key" TEXT NOT NULL, 
	request TEXT NOT NULL, 
	created_id INTEGER NOT NULL, 
	created_at DATETIME NOT NULL, 
	CONSTRAINT pk_idempotency_keys PRIMARY KEY (id), 
	CONSTRAINT uq_idempotency_keys_key UNIQUE ("key")
);
INSERT INTO "idempotency_keys" VALUES(1,'a4a9735f70dc9cc31864fd0275ac9594c0de2ac64ce18c4958b8344318441e6f','3aa66379705ccfcda9ee37c003ec989aff23fe8066ef8be6c66bbe4450122820',1,'2026-12-25 14:57:46.384153');
CREATE TABLE jobs (
	id INTEGER NOT NULL, 
	search_id INTEGER NOT NULL, 
	candidate_id INTEGER, 
	kind TEXT NOT NULL, 
	title TEXT NOT NULL, 
	request TEXT NOT NULL, 
	state TEXT NOT NULL, 
	attempt INTEGER NOT NULL, 
	crashes INTEGER NOT NULL, 
	worker TEXT, 
	lease_until DOUBLE, 
	progress DOUBLE NOT NULL, 
	message TEXT NOT NULL, 
	started_at DATETIME, 
	finished_at DATETIME, 
	memory_need BIGINT NOT NULL, 
	sent_to TEXT, 
	sends INTEGER NOT NULL, 
	resend_at DOUBLE, 
	created_at DATETIME NOT NULL, 
	CONSTRAINT pk_jobs PRIMARY KEY (id), 
	CONSTRAINT fk_jobs_candidate_id FOREIGN KEY(candidate_id) REFERENCES candidates (id), 
	CONSTRAINT fk_jobs_search_id FOREIGN KEY(search_id) REFERENCES searches (id)
);
INSERT INTO "jobs" VALUES(1,1,NULL,'profile','Profile the model','{"kind":"profile","source":{"name":"/models/model","revision":"84aa397faa873b5ce17b2d6298a0b436f60cb87e","local":true}}','succeeded',1,0,'test',NULL,1.0,'','2026-12-25 14:57:46.397044','2026-12-25 14:57:46.403819',0,NULL,0,NULL,'2026-12-25 14:57:46.376618');
INSERT INTO "jobs" VALUES(2,1,1,'evaluate','Score BF16','{"kind":"evaluate","source":{"name":"/models/model","revision":"84aa397faa873b5ce17b2d6298a0b436f60cb87e","local":true},"checkpoint":null,"rounds":[{"benchmark":{"name":"python-docs","text":"c4b4b9546d984e444f66fb00e989af8ce0f6e4f858df054efb2002ba3e406804","available":352,"passages":20,"limit":1.0},"index":0}],"purpose":"first"}','succeeded',1,0,'test',NULL,1.0,'','2026-12-25 14:57:46.416342','2026-12-25 14:57:46.422096',621773,NULL,0,NULL,'2026-12-25 14:57:46.411402');
INSERT INTO "jobs" VALUES(3,1,2,'quantize','Quantize FP8 reference','{"batch_tokens":1024,"kind":"quantize","source":{"name":"/models/model","revision":"84aa397faa873b5ce17b2d6298a0b436f60cb87e","local":true},"formats":{"model.layers.0.self_attn.q_proj":"fp8","model.layers.0.self_attn.k_proj":"fp8","model.layers.0.self_attn.v_proj":"fp8","model.layers.0.self_attn.o_proj":"fp8","model.layers.0.mlp.gate_proj":"fp8","model.layers.0.mlp.up_proj":"fp8","model.layers.0.mlp.down_proj":"fp8","model.layers.1.self_attn.q_proj":"fp8","model.layers.1.self_attn.k_proj":"fp8","model.layers.1.self_attn.v_proj":"fp8","model.layers.1.self_attn.o_proj":"fp8","model.layers.1.mlp.gate_proj":"fp8","model.layers.1.mlp.up_proj":"fp8","model.layers.1.mlp.down_proj":"fp8"},"calibration":{"sources":["python-docs"],"text":"368bbc72fae9089987f87dbd8229f0b9510303ee5d88f119983d873e2267f690","samples":16,"length":256},"disk_bytes":50387272}','succeeded',1,0,'test',NULL,1.0,'','2026-12-25 14:57:46.449126','2026-12-25 14:57:46.453284',673587,NULL,0,NULL,'2026-12-25 14:57:46.436797');
INSERT INTO "jobs" VALUES(4,1,3,'quantize','Quantize W4A16 NVFP4 preset','{"batch_tokens":1024,"kind":"quantize","source":{"name":"/models/model","revision":"84aa397faa873b5ce17b2d6298a0b436f60cb87e","local":true},"formats":{"model.layers.0.self_attn.q_proj":"w4a16-nvfp4","model.layers.0.self_attn.k_proj":"w4a16-nvfp4","model.layers.0.self_attn.v_proj":"w4a16-nvfp4","model.layers.0.self_attn.o_proj":"w4a16-nvfp4","model.layers.0.mlp.gate_proj":"w4a16-nvfp4","model.layers.0.mlp.up_proj":"w4a16-nvfp4","model.layers.0.mlp.down_proj":"w4a16-nvfp4","model.layers.1.self_attn.q_proj":"w4a16-nvfp4","model.layers.1.self_attn.k_proj":"w4a16-nvfp4","model.layers.1.self_attn.v_proj":"w4a16-nvfp4","model.layers.1.self_attn.o_proj":"w4a16-nvfp4","model.layers.1.mlp.gate_proj":"w4a16-nvfp4","model.layers.1.mlp.up_proj":"w4a16-nvfp4","model.layers.1.mlp.down_proj":"w4a16-nvfp4"},"calibration":null,"disk_bytes":50329928}','succeeded',1,0,'test',NULL,1.0,'','2026-12-25 14:57:46.482790','2026-12-25 14:57:46.486966',673587,NULL,0,NULL,'2026-12-25 14:57:46.437723');
INSERT INTO "jobs" VALUES(5,1,4,'quantize','Quantize W4A16 NVFP4, attention in FP8','{"batch_tokens":1024,"kind":"quantize","source":{"name":"/models/model","revision":"84aa397faa873b5ce17b2d6298a0b436f60cb87e","local":true},"formats":{"model.layers.0.self_attn.q_proj":"fp8","model.layers.0.self_attn.k_proj":"fp8","model.layers.0.self_attn.v_proj":"fp8","model.layers.0.self_attn.o_proj":"fp8","model.layers.0.mlp.gate_proj":"w4a16-nvfp4","model.layers.0.mlp.up_proj":"w4a16-nvfp4","model.layers.0.mlp.down_proj":"w4a16-nvfp4","model.layers.1.self_attn.q_proj":"fp8","model.layers.1.self_attn.k_proj":"fp8","model.layers.1.self_attn.v_proj":"fp8","model.layers.1.self_attn.o_proj":"fp8","model.layers.1.mlp.gate_proj":"w4a16-nvfp4","model.layers.1.mlp.up_proj":"w4a16-nvfp4","model.layers.1.mlp.down_proj":"w4a16-nvfp4"},"calibration":{"sources":["python-docs"],"text":"368bbc72fae9089987f87dbd8229f0b9510303ee5d88f119983d873e2267f690","samples":16,"length":256},"disk_bytes":50344264}','succeeded',1,0,'test',NULL,1.0,'','2026-12-25 14:57:46.512842','2026-12-25 14:57:46.516935',673587,NULL,0,NULL,'2026-12-25 14:57:46.440821');
INSERT INTO "jobs" VALUES(6,1,5,'quantize','Quantize W4A16 NVFP4, MLP in FP8','{"batch_tokens":1024,"kind":"quantize","source":{"name":"/models/model","revision":"84aa397faa873b5ce17b2d6298a0b436f60cb87e","local":true},"formats":{"model.layers.0.self_attn.q_proj":"w4a16-nvfp4","model.layers.0.self_attn.k_proj":"w4a16-nvfp4","model.layers.0.self_attn.v_proj":"w4a16-nvfp4","model.layers.0.self_attn.o_proj":"w4a16-nvfp4","model.layers.0.mlp.gate_proj":"fp8","model.layers.0.mlp.up_proj":"fp8","model.layers.0.mlp.down_proj":"fp8","model.layers.1.self_attn.q_proj":"w4a16-nvfp4","model.layers.1.self_attn.k_proj":"w4a16-nvfp4","model.layers.1.self_attn.v_proj":"w4a16-nvfp4","model.layers.1.self_attn.o_proj":"w4a16-nvfp4","model.layers.1.mlp.gate_proj":"fp8","model.layers.1.mlp.up_proj":"fp8","model.layers.1.mlp.down_proj":"fp8"},"calibration":{"sources":["python-docs"],"text":"368bbc72fae9089987f87dbd8229f0b9510303ee5d88f119983d873e2267f690","samples":16,"length":256},"disk_bytes":50372936}','succeeded',1,0,'test',NULL,1.0,'','2026-12-25 14:57:46.543554','2026-12-25 14:57:46.547710',673587,NULL,0,NULL,'2026-12-25 14:57:46.441652');
INSERT INTO "jobs" VALUES(7,1,NULL,'sensitivity','Score sensitivity for AutoQuantize','{"batch_tokens":1024,"kind":"sensitivity","source":{"name":"/models/model","revision":"84aa397faa873b5ce17b2d6298a0b436f60cb87e","local":true},"groups":{"model.layers.0.self_attn.q_proj":"model.layers.0.self_attn.q_proj+k_proj+v_proj","model.layers.0.self_attn.k_proj":"model.layers.0.self_attn.q_proj+k_proj+v_proj","model.layers.0.self_attn.v_proj":"model.layers.0.self_attn.q_proj+k_proj+v_proj","model.layers.0.self_attn.o_proj":"model.layers.0.self_attn.o_proj","model.layers.0.mlp.gate_proj":"model.layers.0.mlp.gate_proj+up_proj","model.layers.0.mlp.up_proj":"model.layers.0.mlp.gate_proj+up_proj","model.layers.0.mlp.down_proj":"model.layers.0.mlp.down_proj","model.layers.1.self_attn.q_proj":"model.layers.1.self_attn.q_proj+k_proj+v_proj","model.layers.1.self_attn.k_proj":"model.layers.1.self_attn.q_proj+k_proj+v_proj","model.layers.1.self_attn.v_proj":"model.layers.1.self_attn.q_proj+k_proj+v_proj","model.layers.1.self_attn.o_proj":"model.layers.1.self_attn.o_proj","model.layers.1.mlp.gate_proj":"model.layers.1.mlp.gate_proj+up_proj","model.layers.1.mlp.up_proj":"model.layers.1.mlp.gate_proj+up_proj","model.layers.1.mlp.down_proj":"model.layers.1.mlp.down_proj"},"formats":["w4a16-nvfp4","fp8","bf16"],"calibration":{"sources":["python-docs"],"text":"368bbc72fae9089987f87dbd8229f0b9510303ee5d88f119983d873e2267f690","samples":16,"length":256}}','succeeded',1,0,'test',NULL,1.0,'','2026-12-25 14:57:46.573264','2026-12-25 14:57:46.576898',829030,NULL,0,NULL,'2026-12-25 14:57:46.443710');
INSERT INTO "jobs" VALUES(8,1,2,'evaluate','Score FP8 reference','{"kind":"evaluate","source":{"name":"/models/model","revision":"84aa397faa873b5ce17b2d6298a0b436f60cb87e","local":true},"checkpoint":{"folder":"e4594a9836de4861a52be7176dcb36ed","files":{"model.safetensors":{"size":3,"sha256":"7b1bd53949b752d143d871408483b5382371b5bc48d195d0c040ec93cfa2748b"}},"findings":[],"calibration_tokens":256},"rounds":[{"benchmark":{"name":"python-docs","text":"c4b4b9546d984e444f66fb00e989af8ce0f6e4f858df054efb2002ba3e406804","available":352,"passages":20,"limit":1.0},"index":0}],"purpose":"first"}','succeeded',1,0,'test',NULL,1.0,'','2026-12-25 14:57:46.465016','2026-12-25 14:57:46.470893',621773,NULL,0,NULL,'2026-12-25 14:57:46.457898');
INSERT INTO "jobs" VALUES(9,1,3,'evaluate','Score W4A16 NVFP4 preset','{"kind":"evaluate","source":{"name":"/models/model","revision":"84aa397faa873b5ce17b2d6298a0b436f60cb87e","local":true},"checkpoint":{"folder":"1b5fe9d5730740b581abd58fa88f1039","files":{"model.safetensors":{"size":3,"sha256":"32209ccbf8a8e509b9027698cc173343a2695e8ecdbe899bf5335a3100c956fc"}},"findings":[],"calibration_tokens":256},"rounds":[{"benchmark":{"name":"python-docs","text":"c4b4b9546d984e444f66fb00e989af8ce0f6e4f858df054efb2002ba3e406804","available":352,"passages":20,"limit":1.0},"index":0}],"purpose":"first"}','succeeded',1,0,'test',NULL,1.0,'','2026-12-25 14:57:46.496486','2026-12-25 14:57:46.501774',621773,NULL,0,NULL,'2026-12-25 14:57:46.490043');
INSERT INTO "jobs" VALUES(10,1,4,'evaluate','Score W4A16 NVFP4, attention in FP8','{"kind":"evaluate","source":{"name":"/models/model","revision":"84aa397faa873b5ce17b2d6298a0b436f60cb87e","local":true},"checkpoint":{"folder":"916bbd89bd404c3c91b4ba8cead828eb","files":{"model.safetensors":{"size":5,"sha256":"2426c712236e5c91271112a202b0f5c9d432557be2f5b98a92ca440919c45a87"}},"findings":[],"calibration_tokens":256},"rounds":[{"benchmark":{"name":"python-docs","text":"c4b4b9546d984e444f66fb00e989af8ce0f6e4f858df054efb2002ba3e406804","available":352,"passages":20,"limit":1.0},"index":0}],"purpose":"first"}','succeeded',1,0,'test',NULL,1.0,'','2026-12-25 14:57:46.526583','2026-12-25 14:57:46.532119',621773,NULL,0,NULL,'2026-12-25 14:57:46.519903');
INSERT INTO "jobs" VALUES(11,1,5,'evaluate','Score W4A16 NVFP4, MLP in FP8','{"kind":"evaluate","source":{"name":"/models/model","revision":"84aa397faa873b5ce17b2d6298a0b436f60cb87e","local":true},"checkpoint":{"folder":"cf4635b7ab4a4d3aae438df4fb29b985","files":{"model.safetensors":{"size":5,"sha256":"b30af40fe828f361848fcec29b0726536bae7d53e2028b2e5f4e872f73d98eeb"}},"findings":[],"calibration_tokens":256},"rounds":[{"benchmark":{"name":"python-docs","text":"c4b4b9546d984e444f66fb00e989af8ce0f6e4f858df054efb2002ba3e406804","available":352,"passages":20,"limit":1.0},"index":0}],"purpose":"first"}','succeeded',1,0,'test',NULL,1.0,'','2026-12-25 14:57:46.556813','2026-12-25 14:57:46.562037',621773,NULL,0,NULL,'2026-12-25 14:57:46.550578');
INSERT INTO "jobs" VALUES(12,1,6,'quantize','Quantize AutoQuantize 6.25 bits','{"batch_tokens":1024,"kind":"quantize","source":{"name":"/models/model","revision":"84aa397faa873b5ce17b2d6298a0b436f60cb87e","local":true},"formats":{"model.layers.0.self_attn.q_proj":"w4a16-nvfp4","model.layers.0.self_attn.k_proj":"w4a16-nvfp4","model.layers.0.self_attn.v_proj":"w4a16-nvfp4","model.layers.0.self_attn.o_proj":"fp8","model.layers.0.mlp.gate_proj":"w4a16-nvfp4","model.layers.0.mlp.up_proj":"w4a16-nvfp4","model.layers.0.mlp.down_proj":"fp8","model.layers.1.self_attn.q_proj":"fp8","model.layers.1.self_attn.k_proj":"fp8","model.layers.1.self_attn.v_proj":"fp8","model.layers.1.self_attn.o_proj":"w4a16-nvfp4","model.layers.1.mlp.gate_proj":"fp8","model.layers.1.mlp.up_proj":"fp8","model.layers.1.mlp.down_proj":"w4a16-nvfp4"},"calibration":{"sources":["python-docs"],"text":"368bbc72fae9089987f87dbd8229f0b9510303ee5d88f119983d873e2267f690","samples":16,"length":256},"disk_bytes":50358600}','succeeded',1,0,'test',NULL,1.0,'','2026-12-25 14:57:46.621845','2026-12-25 14:57:46.626554',673587,NULL,0,NULL,'2026-12-25 14:57:46.605031');
INSERT INTO "jobs" VALUES(13,1,6,'evaluate','Score AutoQuantize 6.25 bits','{"kind":"evaluate","source":{"name":"/models/model","revision":"84aa397faa873b5ce17b2d6298a0b436f60cb87e","local":true},"checkpoint":{"folder":"08c4fff24e2349c8925bbf99531ecd21","files":{"model.safetensors":{"size":4,"sha256":"114662d43e5a7e5a16f8ea2bac33f6f3feb7daa27a7ef26629ed5d29a75ea2c0"}},"findings":[],"calibration_tokens":256},"rounds":[{"benchmark":{"name":"python-docs","text":"c4b4b9546d984e444f66fb00e989af8ce0f6e4f858df054efb2002ba3e406804","available":352,"passages":20,"limit":1.0},"index":0}],"purpose":"first"}','succeeded',1,0,'test',NULL,1.0,'','2026-12-25 14:57:46.648079','2026-12-25 14:57:46.653420',621773,NULL,0,NULL,'2026-12-25 14:57:46.629632');
INSERT INTO "jobs" VALUES(14,1,6,'evaluate','Confirm AutoQuantize 6.25 bits','{"kind":"evaluate","source":{"name":"/models/model","revision":"84aa397faa873b5ce17b2d6298a0b436f60cb87e","local":true},"checkpoint":{"folder":"08c4fff24e2349c8925bbf99531ecd21","files":{"model.safetensors":{"size":4,"sha256":"114662d43e5a7e5a16f8ea2bac33f6f3feb7daa27a7ef26629ed5d29a75ea2c0"}},"findings":[],"calibration_tokens":256},"rounds":[{"benchmark":{"name":"python-docs","text":"c4b4b9546d984e444f66fb00e989af8ce0f6e4f858df054efb2002ba3e406804","available":352,"passages":20,"limit":1.0},"index":1}],"purpose":"confirmation"}','succeeded',1,0,'test',NULL,1.0,'','2026-12-25 14:57:46.712513','2026-12-25 14:57:46.720781',621773,NULL,0,NULL,'2026-12-25 14:57:46.683732');
CREATE TABLE login_attempts (
	id INTEGER NOT NULL, 
	name_hash TEXT NOT NULL, 
	address TEXT NOT NULL, 
	created_at DATETIME NOT NULL, 
	CONSTRAINT pk_login_attempts PRIMARY KEY (id)
);
CREATE TABLE notes (
	id INTEGER NOT NULL, 
	search_id INTEGER NOT NULL, 
	candidate_id INTEGER, 
	author TEXT NOT NULL, 
	text TEXT NOT NULL, 
	created_at DATETIME NOT NULL, 
	CONSTRAINT pk_notes PRIMARY KEY (id), 
	CONSTRAINT fk_notes_candidate_id FOREIGN KEY(candidate_id) REFERENCES candidates (id), 
	CONSTRAINT fk_notes_search_id FOREIGN KEY(search_id) REFERENCES searches (id)
);
INSERT INTO "notes" VALUES(1,1,NULL,'member','A note.','2026-12-25 14:57:46.846932');
CREATE TABLE rounds (
	id INTEGER NOT NULL, 
	candidate_id INTEGER NOT NULL, 
	checkpoint TEXT NOT NULL, 
	benchmark TEXT NOT NULL, 
	"index" INTEGER NOT NULL, 
	purpose TEXT NOT NULL, 
	baseline TEXT NOT NULL, 
	evaluation TEXT NOT NULL, 
	created_at DATETIME NOT NULL, 
	CONSTRAINT pk_rounds PRIMARY KEY (id), 
	CONSTRAINT fk_rounds_candidate_id FOREIGN KEY(candidate_id) REFERENCES candidates (id), 
	CONSTRAINT uq_rounds_candidate_id_checkpoint_benchmark_index UNIQUE (candidate_id, checkpoint, benchmark, "index")
);
INSERT INTO "rounds" VALUES(1,1,'source','python-docs',0,'first','{"checkpoint":"source","protocol":{"task":"t","text":"a","tokens":"b","token_cap":512,"backend":"reference","device":"cpu","dtype":"f"},"chunks":[{"key":"396e7f6b587b4fccb0d7f4dd12345851","digest":"82ea4df570d8358a4951c6d6d42812b8567cf020f5bcb2c64c3245bbc679bef5"}]}','{"checkpoint":"source","protocol":{"task":"t","text":"a","tokens":"b","token_cap":512,"backend":"reference","device":"cpu","dtype":"f"},"chunks":[{"key":"2c7fbbb5f68249a88fba926e6bf4fca9","digest":"82ea4df570d8358a4951c6d6d42812b8567cf020f5bcb2c64c3245bbc679bef5"}]}','2026-12-25 14:57:46.425892');
INSERT INTO "rounds" VALUES(2,2,'879c56b5ec18f13dc6d057ae128d9bfa9a38cb609e2877b66ee78af5a346f7f2','python-docs',0,'first','{"checkpoint":"879c56b5ec18f13dc6d057ae128d9bfa9a38cb609e2877b66ee78af5a346f7f2","protocol":{"task":"t","text":"a","tokens":"b","token_cap":512,"backend":"reference","device":"cpu","dtype":"f"},"chunks":[{"key":"02399a63af444dc4ae728235e02b5216","digest":"82ea4df570d8358a4951c6d6d42812b8567cf020f5bcb2c64c3245bbc679bef5"}]}','{"checkpoint":"879c56b5ec18f13dc6d057ae128d9bfa9a38cb609e2877b66ee78af5a346f7f2","protocol":{"task":"t","text":"a","tokens":"b","token_cap":512,"backend":"reference","device":"cpu","dtype":"f"},"chunks":[{"key":"77430b84da7d42b6a3b16acb12f6f9a7","digest":"82ea4df570d8358a4951c6d6d42812b8567cf020f5bcb2c64c3245bbc679bef5"}]}','2026-12-25 14:57:46.472928');
INSERT INTO "rounds" VALUES(3,3,'2f47fc8995ffcf9c763ebc1fa97b971763f3ac404ee34e118183e90643c6dc9d','python-docs',0,'first','{"checkpoint":"2f47fc8995ffcf9c763ebc1fa97b971763f3ac404ee34e118183e90643c6dc9d","protocol":{"task":"t","text":"a","tokens":"b","token_cap":512,"backend":"reference","device":"cpu","dtype":"f"},"chunks":[{"key":"8019a46334e64ddf818b4309e523f61b","digest":"82ea4df570d8358a4951c6d6d42812b8567cf020f5bcb2c64c3245bbc679bef5"}]}','{"checkpoint":"2f47fc8995ffcf9c763ebc1fa97b971763f3ac404ee34e118183e90643c6dc9d","protocol":{"task":"t","text":"a","tokens":"b","token_cap":512,"backend":"reference","device":"cpu","dtype":"f"},"chunks":[{"key":"b0cbde003d0944409234740690aa31e2","digest":"241e5520ef882e679e00949746e934f8b66d2eb3237876f0bca07ce8884c49f5"}]}','2026-12-25 14:57:46.503678');
INSERT INTO "rounds" VALUES(4,4,'a2103365d7bb31154904012d4693d711a499a83a2b5b7772d00da1638272f5ec','python-docs',0,'first','{"checkpoint":"a2103365d7bb31154904012d4693d711a499a83a2b5b7772d00da1638272f5ec","protocol":{"task":"t","text":"a","tokens":"b","token_cap":512,"backend":"reference","device":"cpu","dtype":"f"},"chunks":[{"key":"a4b8e8facd5748f5959045fe3b0818f1","digest":"82ea4df570d8358a4951c6d6d42812b8567cf020f5bcb2c64c3245bbc679bef5"}]}','{"checkpoint":"a2103365d7bb31154904012d4693d711a499a83a2b5b7772d00da1638272f5ec","protocol":{"task":"t","text":"a","tokens":"b","token_cap":512,"backend":"reference","device":"cpu","dtype":"f"},"chunks":[{"key":"b816789919fc4d4b8bb8b77b7bcc3edd","digest":"241e5520ef882e679e00949746e934f8b66d2eb3237876f0bca07ce8884c49f5"}]}','2026-12-25 14:57:46.534207');
INSERT INTO "rounds" VALUES(5,5,'9337db53463ff84ad36a1d9ca918beb984dc32eed9e74f8745416136509a5077','python-docs',0,'first','{"checkpoint":"9337db53463ff84ad36a1d9ca918beb984dc32eed9e74f8745416136509a5077","protocol":{"task":"t","text":"a","tokens":"b","token_cap":512,"backend":"reference","device":"cpu","dtype":"f"},"chunks":[{"key":"de8f501f0d364bd098b0fd94f6d65e22","digest":"82ea4df570d8358a4951c6d6d42812b8567cf020f5bcb2c64c3245bbc679bef5"}]}','{"checkpoint":"9337db53463ff84ad36a1d9ca918beb984dc32eed9e74f8745416136509a5077","protocol":{"task":"t","text":"a","tokens":"b","token_cap":512,"backend":"reference","device":"cpu","dtype":"f"},"chunks":[{"key":"3f5b44b0ee81429b821de9d7ca738c73","digest":"82ea4df570d8358a4951c6d6d42812b8567cf020f5bcb2c64c3245bbc679bef5"}]}','2026-12-25 14:57:46.563947');
INSERT INTO "rounds" VALUES(6,6,'29bad087032914818456f82b22d896007f94613a10434c54b4785426b17579ef','python-docs',0,'first','{"checkpoint":"29bad087032914818456f82b22d896007f94613a10434c54b4785426b17579ef","protocol":{"task":"t","text":"a","tokens":"b","token_cap":512,"backend":"reference","device":"cpu","dtype":"f"},"chunks":[{"key":"639f5286105245d4bcacd6e21dffcc6a","digest":"82ea4df570d8358a4951c6d6d42812b8567cf020f5bcb2c64c3245bbc679bef5"}]}','{"checkpoint":"29bad087032914818456f82b22d896007f94613a10434c54b4785426b17579ef","protocol":{"task":"t","text":"a","tokens":"b","token_cap":512,"backend":"reference","device":"cpu","dtype":"f"},"chunks":[{"key":"1e9f5c14cc98418bbd78a93c6032f781","digest":"82ea4df570d8358a4951c6d6d42812b8567cf020f5bcb2c64c3245bbc679bef5"}]}','2026-12-25 14:57:46.655506');
INSERT INTO "rounds" VALUES(7,6,'29bad087032914818456f82b22d896007f94613a10434c54b4785426b17579ef','python-docs',1,'confirmation','{"checkpoint":"29bad087032914818456f82b22d896007f94613a10434c54b4785426b17579ef","protocol":{"task":"t","text":"a","tokens":"b","token_cap":512,"backend":"reference","device":"cpu","dtype":"f"},"chunks":[{"key":"e85150d3caf64089969cd6e96b0305cb","digest":"82ea4df570d8358a4951c6d6d42812b8567cf020f5bcb2c64c3245bbc679bef5"}]}','{"checkpoint":"29bad087032914818456f82b22d896007f94613a10434c54b4785426b17579ef","protocol":{"task":"t","text":"a","tokens":"b","token_cap":512,"backend":"reference","device":"cpu","dtype":"f"},"chunks":[{"key":"66890a4b2d9c4e349090c66536f88f99","digest":"82ea4df570d8358a4951c6d6d42812b8567cf020f5bcb2c64c3245bbc679bef5"}]}','2026-12-25 14:57:46.723726');
CREATE TABLE searches (
	id INTEGER NOT NULL, 
	fingerprint TEXT NOT NULL, 
	source TEXT NOT NULL, 
	target TEXT NOT NULL, 
	structure TEXT, 
	sensitivity TEXT, 
	source_folder TEXT, 
	state TEXT NOT NULL, 
	stop_reason TEXT, 
	headline TEXT NOT NULL, 
	recommended_id INTEGER, 
	model TEXT NOT NULL, 
	owner TEXT NOT NULL, 
	created_at DATETIME NOT NULL, 
	CONSTRAINT pk_searches PRIMARY KEY (id)
);
INSERT INTO "searches" VALUES(1,'5408fbb1786f6e86f929fd447bc67b6d4777df49294c3108f059c66fe96af935','{"name":"/models/model","revision":"84aa397faa873b5ce17b2d6298a0b436f60cb87e","local":true}','{"objective":"memory","family":"w4a16-nvfp4","rule":"measured","runtime":"vllm","benchmarks":[{"name":"python-docs","text":"c4b4b9546d984e444f66fb00e989af8ce0f6e4f858df054efb2002ba3e406804","available":352,"passages":20,"limit":1.0}],"calibration":{"sources":["python-docs"],"text":"368bbc72fae9089987f87dbd8229f0b9510303ee5d88f119983d873e2267f690","samples":16,"length":256},"budget":{"candidates":5}}','{"modules":[{"name":"model.layers.0.self_attn.q_proj","shape":[64,64],"family":"attention","block":0,"group":"model.layers.0.self_attn.q_proj+k_proj+v_proj","quantizable":true,"active_share":1.0},{"name":"model.layers.0.self_attn.k_proj","shape":[64,64],"family":"attention","block":0,"group":"model.layers.0.self_attn.q_proj+k_proj+v_proj","quantizable":true,"active_share":1.0},{"name":"model.layers.0.self_attn.v_proj","shape":[64,64],"family":"attention","block":0,"group":"model.layers.0.self_attn.q_proj+k_proj+v_proj","quantizable":true,"active_share":1.0},{"name":"model.layers.0.self_attn.o_proj","shape":[64,64],"family":"attention","block":0,"group":"model.layers.0.self_attn.o_proj","quantizable":true,"active_share":1.0},{"name":"model.layers.0.mlp.gate_proj","shape":[256,64],"family":"mlp","block":0,"group":"model.layers.0.mlp.gate_proj+up_proj","quantizable":true,"active_share":1.0},{"name":"model.layers.0.mlp.up_proj","shape":[256,64],"family":"mlp","block":0,"group":"model.layers.0.mlp.gate_proj+up_proj","quantizable":true,"active_share":1.0},{"name":"model.layers.0.mlp.down_proj","shape":[64,256],"family":"mlp","block":0,"group":"model.layers.0.mlp.down_proj","quantizable":true,"active_share":1.0},{"name":"model.layers.1.self_attn.q_proj","shape":[64,64],"family":"attention","block":1,"group":"model.layers.1.self_attn.q_proj+k_proj+v_proj","quantizable":true,"active_share":1.0},{"name":"model.layers.1.self_attn.k_proj","shape":[64,64],"family":"attention","block":1,"group":"model.layers.1.self_attn.q_proj+k_proj+v_proj","quantizable":true,"active_share":1.0},{"name":"model.layers.1.self_attn.v_proj","shape":[64,64],"family":"attention","block":1,"group":"model.layers.1.self_attn.q_proj+k_proj+v_proj","quantizable":true,"active_share":1.0},{"name":"model.layers.1.self_attn.o_proj","shape":[64,64],"family":"attention","block":1,"group":"model.layers.1.self_attn.o_proj","quantizable":true,"active_share":1.0},{"name":"model.layers.1.mlp.gate_proj","shape":[256,64],"family":"mlp","block":1,"group":"model.layers.1.mlp.gate_proj+up_proj","quantizable":true,"active_share":1.0},{"name":"model.layers.1.mlp.up_proj","shape":[256,64],"family":"mlp","block":1,"group":"model.layers.1.mlp.gate_proj+up_proj","quantizable":true,"active_share":1.0},{"name":"model.layers.1.mlp.down_proj","shape":[64,256],"family":"mlp","block":1,"group":"model.layers.1.mlp.down_proj","quantizable":true,"active_share":1.0},{"name":"model.embed_tokens","shape":[1000,64],"family":"embedding","block":null,"group":"model.embed_tokens","quantizable":false,"active_share":0.001},{"name":"lm_head","shape":[1000,64],"family":"head","block":null,"group":"lm_head","quantizable":false,"active_share":1.0}],"vector_parameters":100,"vocabulary":1000,"float_label":"BF16","multimodal":false}','{"scores":{"model.layers.0.self_attn.q_proj+k_proj+v_proj":{"w4a16-nvfp4":1.0,"fp8":0.1,"bf16":0.0},"model.layers.0.self_attn.o_proj":{"w4a16-nvfp4":8.0,"fp8":0.1,"bf16":0.0},"model.layers.0.mlp.gate_proj+up_proj":{"w4a16-nvfp4":4.0,"fp8":0.1,"bf16":0.0},"model.layers.0.mlp.down_proj":{"w4a16-nvfp4":11.0,"fp8":0.1,"bf16":0.0},"model.layers.1.self_attn.q_proj+k_proj+v_proj":{"w4a16-nvfp4":7.0,"fp8":0.1,"bf16":0.0},"model.layers.1.self_attn.o_proj":{"w4a16-nvfp4":3.0,"fp8":0.1,"bf16":0.0},"model.layers.1.mlp.gate_proj+up_proj":{"w4a16-nvfp4":10.0,"fp8":0.1,"bf16":0.0},"model.layers.1.mlp.down_proj":{"w4a16-nvfp4":6.0,"fp8":0.1,"bf16":0.0}}}','/models/source','finished','The budget of candidates is spent.','AutoQuantize 6.25 bits is the cheapest passing recipe: it reads 230.8 kB per token, 41% less than BF16. python-docs limits it, with a drop of 0.00 pp (95% interval −0.05 to 0.05) against 1 pp. On unseen passages alone, python-docs drops 0.00 pp (95% interval −0.10 to 0.10).',6,'/models/model','member','2026-12-25 14:57:46.370902');
CREATE TABLE slots (
	id INTEGER NOT NULL, 
	name TEXT NOT NULL, 
	slot TEXT NOT NULL, 
	online_until DOUBLE NOT NULL, 
	created_at DATETIME NOT NULL, 
	CONSTRAINT pk_slots PRIMARY KEY (id), 
	CONSTRAINT uq_slots_name UNIQUE (name)
);
INSERT INTO "slots" VALUES(1,'test','{"name":"test","devices":[],"memory_bytes":1000000000000,"versions":{}}',1.79821069685298538212e+09,'2026-12-25 14:57:46.853617');
CREATE TABLE tags (
	id INTEGER NOT NULL, 
	search_id INTEGER NOT NULL, 
	name TEXT NOT NULL, 
	created_at DATETIME NOT NULL, 
	CONSTRAINT pk_tags PRIMARY KEY (id), 
	CONSTRAINT fk_tags_search_id FOREIGN KEY(search_id) REFERENCES searches (id), 
	CONSTRAINT uq_tags_search_id_name UNIQUE (search_id, name)
);
INSERT INTO "tags" VALUES(1,1,'kept','2026-12-25 14:57:46.842843');
CREATE TABLE tokens (
	id INTEGER NOT NULL, 
	user_id INTEGER NOT NULL, 
	kind TEXT NOT NULL, 
	secret_hash TEXT NOT NULL, 
	label TEXT NOT NULL, 
	revoked BOOLEAN NOT NULL, 
	created_at DATETIME NOT NULL, 
	CONSTRAINT pk_tokens PRIMARY KEY (id), 
	CONSTRAINT fk_tokens_user_id FOREIGN KEY(user_id) REFERENCES users (id), 
	CONSTRAINT uq_tokens_secret_hash UNIQUE (secret_hash)
);
CREATE TABLE users (
	id INTEGER NOT NULL, 
	name TEXT NOT NULL, 
	role TEXT NOT NULL, 
	password_hash TEXT NOT NULL, 
	disabled BOOLEAN NOT NULL, 
	created_at DATETIME NOT NULL, 
	CONSTRAINT pk_users PRIMARY KEY (id), 
	CONSTRAINT uq_users_name UNIQUE (name)
);
CREATE INDEX ix_searches_fingerprint ON searches (fingerprint);
CREATE INDEX ix_searches_model ON searches (model);
CREATE INDEX ix_events_search_id ON events (search_id);
CREATE INDEX ix_tokens_user_id ON tokens (user_id);
CREATE INDEX ix_decisions_search_id ON decisions (search_id);
CREATE INDEX ix_jobs_search_id ON jobs (search_id);
CREATE INDEX ix_jobs_state ON jobs (state);
CREATE INDEX ix_notes_search_id ON notes (search_id);
COMMIT;
