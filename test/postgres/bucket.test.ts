import { spawn } from 'node:child_process';
import { CreateBucketCommand, ListObjectsV2Command, S3Client } from '@aws-sdk/client-s3';
import { expect, onTestFinished, test } from 'vitest';
import { tempFolder } from '../support/agent';
import { until } from '../support/chat';
import { as, newTab } from '../support/chat-server';
import { freePort } from '../support/free-port';
import { ann, serveWithDatabase } from '../support/postgres-server';
import { importFromDocs } from '../support/snippets';

const { RCLONE } = process.env;
const Bucket = 'files';

async function startS3() {
  const address = `127.0.0.1:${await freePort('127.0.0.1')}`;
  const child = spawn(RCLONE, ['serve', 's3', '--addr', address, '--auth-key', 'test-id,test-secret', tempFolder()]);
  onTestFinished(() => void child.kill());
  const credentials = { accessKeyId: 'test-id', secretAccessKey: 'test-secret' };
  const client = new S3Client({
    endpoint: `http://${address}`,
    region: 'us-east-1',
    forcePathStyle: true,
    credentials,
  });
  await until(() => client.send(new CreateBucketCommand({ Bucket })));
  return client;
}

test.runIf(RCLONE)("the manual's bucket keeps, serves and deletes files", async () => {
  const client = await startS3();
  const files = (await importFromDocs('docs/files.md', "export * from '@/lib/bucket'")).filesInBucket(client, Bucket);
  const server = await serveWithDatabase(() => 'Seen.', { files });
  const file = {
    type: 'file',
    mediaType: 'image/png',
    filename: 'é.png',
    url: `data:image/png;base64,${btoa('\0pixels')}`,
  };
  const [chat, other] = [newTab(server, ann.config), newTab(server, ann.config)];
  await Promise.all([chat, other].map((tab) => tab.sendMessage({ text: 'look', files: [file] })));
  await chat.say('again');
  expect(server.prompts.at(-1)[0].content[1].media.url).toBe(file.url);

  const response = await fetch((await chat.via.loadChat(chat.id)).messages[0].parts[0].url, as('ann'));
  expect(await response.text()).toBe('\0pixels');
  expect(response.headers.get('content-disposition')).toMatch(/^inline;.* filename\*=UTF-8''%C3%A9.png$/);
  expect(await files.get(chat.id, 'missing')).toBeUndefined();

  await chat.via.deleteChat(chat.id);
  expect((await client.send(new ListObjectsV2Command({ Bucket }))).Contents).toHaveLength(1);
});
